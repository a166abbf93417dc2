#!/bin/sh
# The image's `ecorad`. A mounted secret is seldom private enough to serve as PGPASSFILE.
set -eu
if [ -n "${PGPASSWORD_FILE:-}" ]; then
    PGPASSWORD=$(cat "$PGPASSWORD_FILE")
    export PGPASSWORD
fi
exec /opt/ecorad/bin/ecorad "$@"
