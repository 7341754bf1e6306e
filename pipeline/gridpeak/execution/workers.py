"""Starts the workers of a cluster that a job owns, and replaces those that end."""

import asyncio
import time
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import SpecCluster, Status
from distributed.deploy import ProcessInterface

from gridpeak.log import Log
from gridpeak_algorithms.errors import InputError

from .remote import one_line


async def launch(cluster: SpecCluster, size: int | None = None) -> None:
    """Start or submit the workers. Left to itself, Dask would only log a job that is refused."""
    if size and cluster.new_spec is None:
        raise InputError("its hosts are fixed; drop --workers and scale")
    if size:
        cluster.scale(size)
    if not cluster.worker_spec:
        raise InputError("it has no workers; add --workers N, or scale to its file")
    try:
        await cluster
        for worker in list(cluster.workers.values()):
            await worker
    except Exception:
        for worker in cluster.workers.values():  # Else closing the cluster fails an assertion.
            if isinstance(worker, ProcessInterface) and worker.status != Status.running:
                worker.status = Status.failed
        raise


async def replace_lost(cluster: SpecCluster, log: Log) -> None:
    """Submit a new job for each whose workers have all left, as at the end of its walltime.

    Dask does so only for an adaptive cluster, and only for a job of one process.
    """
    grace = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
    last_seen: dict[Any, float] = {}
    while cluster.status == Status.running:
        now, present = time.monotonic(), set(map(str, cluster.observed))
        for job, spec in list(cluster.worker_spec.items()):
            if any(f"{job}{member}" in present for member in spec.get("group", [""])):
                last_seen[job] = now
            elif now - last_seen.get(job, now) > grace:  # A nanny may restart its worker sooner.
                log.say("dask", f"the worker {job} has ended; starting another")
                cluster.worker_spec.update(successor := cluster.new_worker_spec())
                cluster.worker_spec.pop(job, None)
                del last_seen[job]
                try:
                    await launch(cluster)
                except Exception as error:
                    log.say("dask", f"cannot start a worker, and will try again: {one_line(error)}")
                    last_seen |= dict.fromkeys(successor, time.monotonic())
        await asyncio.sleep(0.2)
