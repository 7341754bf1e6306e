# A cluster for the Dask operator, with mutual TLS. It is a manifest for `kubectl apply`, because
# dask-kubernetes' KubeCluster class speaks only plain TCP. Set `image` to your build of Dockerfile.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: gridpeak
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: &user {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      volumes: &volumes
        - name: tls
          secret: {secretName: gridpeak-tls, defaultMode: 0440}
      containers:
        - name: scheduler
          image: &image registry.example.org/gridpeak:latest
          args:
            - dask
            - scheduler
            - --host=0.0.0.0
            - --port=8786
            - --protocol=tls
            - --tls-ca-file=/etc/gridpeak/tls/ca.pem
            - --tls-cert=/etc/gridpeak/tls/scheduler.pem
            - --tls-key=/etc/gridpeak/tls/scheduler.key
            - --no-dashboard
            - --dashboard-address=:8787
          env:  # HTTP has no authentication, so it serves only the health check.
            - {name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES, value: "['distributed.http.health']"}
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: tls, mountPath: /etc/gridpeak/tls, readOnly: true}
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: gridpeak, dask.org/component: scheduler}
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      securityContext: *user
      volumes: *volumes
      containers:
        - name: worker
          image: *image
          args:
            - dask
            - worker
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=4
            # As in `limits` below. Dask's default is that limit times its share of the node's cores.
            - --memory-limit=8GiB
            - --tls-ca-file=/etc/gridpeak/tls/ca.pem
            - --tls-cert=/etc/gridpeak/tls/worker.pem
            - --tls-key=/etc/gridpeak/tls/worker.key
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
          env:
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://gridpeak-scheduler:8786"}
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {memory: 8Gi}
          securityContext: *unprivileged
          volumeMounts: *mounts
