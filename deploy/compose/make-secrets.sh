#!/bin/sh
# Makes random passwords, and a certificate for localhost. It replaces nothing.
set -eu
cd "$(dirname "$0")"
umask 077
mkdir -p secrets
umask 027
cd secrets
[ -e postgres_password ] || openssl rand -hex 32 >postgres_password
[ -e orthanc_users.json ] ||
    printf '{ "RegisteredUsers": { "admin": "%s" } }\n' "$(openssl rand -hex 16)" >orthanc_users.json
if [ ! -e node.key ]; then
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 \
        -subj /CN=localhost -addext subjectAltName=DNS:localhost,DNS:node,IP:127.0.0.1 \
        -keyout node.key -out node.crt
    chmod 640 node.key
fi
[ -e ../.env ] || echo "SECRETS_GROUP=$(id -g)" >../.env
echo "Orthanc's user and password are in $PWD/orthanc_users.json."
