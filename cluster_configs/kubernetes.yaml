# The cluster of kubernetes-cluster.yaml, as seen from a pod in its namespace that mounts the
# secret gridpeak-tls at /etc/gridpeak/tls. From outside, forward the port and use tls.yaml.
scheduler: tls://gridpeak-scheduler:8786
config:
  distributed.comm.require-encryption: true
  distributed.comm.tls:
    ca-file: /etc/gridpeak/tls/ca.pem
    client: {cert: /etc/gridpeak/tls/client.pem, key: /etc/gridpeak/tls/client.key}
