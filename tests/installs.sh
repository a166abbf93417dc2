#!/usr/bin/env bash
# Installs the last commit, as a wheel and by its git URL, on the oldest and the newest Python.
# Each install then runs `ecorad analyze` in another folder. It needs uv.
#
#     tests/installs.sh [PATH... --clinical FILE]    # absolute paths; or the synthetic patient
set -euo pipefail
unset PYTHONPATH NUMBA_CACHE_DIR
clone=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
url="git+file://$clone@$(git -C "$clone" rev-parse HEAD)"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
git -C "$clone" archive --prefix source/ HEAD | tar -x
uv build --quiet --out-dir . source

for python in ${PYTHONS:-3.11 3.13}; do
    for source in ./*.whl "$url"; do
        echo "== Python $python, $source"
        rm -rf environment patient results
        uv venv --quiet --python "$python" environment
        uv pip install --quiet --python environment "$source"
        [ $# -gt 0 ] || environment/bin/ecorad demo --patient patient
        inputs=(patient --clinical patient/clinical.csv)
        [ $# -eq 0 ] || inputs=("$@")
        environment/bin/ecorad analyze "${inputs[@]}" --out results 2>&1 | tee output
        grep --quiet Compiling output
        ls results/*/{result.json,*.dcm,*.pdf}
    done
done
