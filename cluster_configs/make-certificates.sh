#!/bin/sh
# Usage: make-certificates.sh FOLDER
# Writes a new authority (ca.pem), and a key and a certificate for the client, the scheduler and
# the workers, valid for a year. The authority's key is discarded, so no more can be signed.
set -eu
umask 077
folder=${1:?usage: make-certificates.sh FOLDER}
mkdir -- "$folder"
cd -- "$folder"
trap 'rm -f ca.key ca.srl request.pem' EXIT

new_key() {
    openssl ecparam -name prime256v1 -genkey -noout -out "$1.key"
}

new_key ca
openssl req -x509 -key ca.key -subj "/CN=gridpeak authority" -days 365 -out ca.pem
for role in client scheduler worker; do
    new_key "$role"
    openssl req -new -key "$role.key" -subj "/CN=gridpeak $role" -out request.pem
    openssl x509 -req -in request.pem -CA ca.pem -CAkey ca.key -CAcreateserial -days 365 \
        -out "$role.pem"
done
