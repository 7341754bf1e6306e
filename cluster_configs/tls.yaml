# A running scheduler, reached over mutual TLS. ${NAME} is read from the environment.
# make-certificates.sh writes the files; docs/operations.md shows how to start the other side.
scheduler: tls://${GRIDPEAK_SCHEDULER}  # host:port
config:
  distributed.comm.require-encryption: true
  distributed.comm.tls:
    ca-file: ${GRIDPEAK_TLS}/ca.pem
    client: {cert: "${GRIDPEAK_TLS}/client.pem", key: "${GRIDPEAK_TLS}/client.key"}
