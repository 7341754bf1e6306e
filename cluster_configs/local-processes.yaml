# One worker process for each core of this machine; --workers N starts N.
# Unlike the default cluster of threads, it limits each worker's memory and survives its death.
class: distributed.LocalCluster
kwargs:
  processes: true
  threads_per_worker: 1
  memory_limit: auto  # or a size for each worker, such as 2GB
  host: 127.0.0.1
  security: true  # mutual TLS with a new key, so other users of the machine cannot submit work
  dashboard_address: 127.0.0.1:0
  scheduler_kwargs: {dashboard: false}
  silence_logs: 60  # above CRITICAL: gridpeak reports a task's error itself
config:
  distributed.scheduler.http.routes: []
  distributed.worker.http.routes: []
  # With no dashboard to show them, these measurements would only take time from the workers.
  distributed.admin.system-monitor.gil.enabled: false
  distributed.admin.tick.interval: 1s
  distributed.worker.profile.enabled: false
  # With Dask's default, the C library returns every batch's memory and must fetch it again.
  distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_: 134217728
  distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_: 33554432
