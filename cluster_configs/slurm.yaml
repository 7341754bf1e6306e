# A scheduler on this machine and one SLURM job for each worker, cancelled afterwards.
# The nodes must share your home and this Python environment. pip install 'gridpeak[slurm]'
class: dask_jobqueue.SLURMCluster
kwargs:
  # queue: compute
  # account: my-project
  # interface: ib0
  job_name: gridpeak
  cores: 8
  processes: 1
  memory: 16GB
  walltime: "02:00:00"
  security: true  # mutual TLS with a new key
  shared_temp_directory: "~"  # holds that key, readable by you alone, while the job runs
  scheduler_options: {dashboard: false, dashboard_address: "127.0.0.1:0"}
  worker_extra_args:
    - --no-dashboard
    - --dashboard-address=127.0.0.1:0
    # Keep these two below the walltime. The workers then retire one by one and hand their results
    # to the others, where SLURM would end them all at once. Each is replaced by a new job.
    - --lifetime=105m
    - --lifetime-stagger=10m
  job_script_prologue:
    - export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'
scale: 4  # or {minimum: 0, maximum: 20}
config:
  distributed.scheduler.http.routes: []
