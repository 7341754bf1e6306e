# Starts a scheduler on the first host and workers on the others, and stops them afterwards.
# Each host needs gridpeak, your SSH key, an entry in your known_hosts, and the files of
# make-certificates.sh in the folder $GRIDPEAK_TLS. Here: pip install 'gridpeak[ssh]'
class: distributed.SSHCluster
kwargs:
  hosts: [node1.example.org, node1.example.org, node2.example.org]
  remote_python: /opt/gridpeak/bin/python
  connect_options: {connect_timeout: 10}  # for asyncssh.connect: username, port, client_keys
  scheduler_options: {protocol: tls, port: 8786, dashboard: false, dashboard_address: "127.0.0.1:0"}
  worker_options: {n_workers: 4, nthreads: 2, dashboard_address: "127.0.0.1:0"}  # on each host
config:  # Dask hands these settings to every host.
  distributed.comm.require-encryption: true
  distributed.comm.tls:
    ca-file: ${GRIDPEAK_TLS}/ca.pem
    client: {cert: "${GRIDPEAK_TLS}/client.pem", key: "${GRIDPEAK_TLS}/client.key"}
    scheduler: {cert: "${GRIDPEAK_TLS}/scheduler.pem", key: "${GRIDPEAK_TLS}/scheduler.key"}
    worker: {cert: "${GRIDPEAK_TLS}/worker.pem", key: "${GRIDPEAK_TLS}/worker.key"}
  distributed.scheduler.http.routes: []
  distributed.scheduler.idle-timeout: 1h  # ends the cluster if this machine is cut off
  distributed.worker.http.routes: []
