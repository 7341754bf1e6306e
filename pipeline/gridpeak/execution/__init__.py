"""Where a job runs, and the Dask graph of each step."""
