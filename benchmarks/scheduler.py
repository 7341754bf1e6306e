"""What a part costs a cluster: the scheduler's time and memory, and the bytes that move."""

import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import psutil
from distributed import Client

from gridpeak.commands.columns import choose_reader
from gridpeak.execution.cluster_runners import ClientRunner
from gridpeak.execution.runner import ThreadRunner
from gridpeak.options import Options
from gridpeak.steps.fit import Workspace, fit_model
from gridpeak.steps.label import LabelPass
from gridpeak.steps.labeller import Labeller
from gridpeak.storage.inputs import open_input
from gridpeak.storage.location import Location
from race import HERE
from workloads import generate


class Weighing(ThreadRunner):
    """Prints the pickled size of what each step sends out and gets back."""

    def fold(self, step, work, parts, merge):
        sizes = (len(pickle.dumps(one)) for one in (work, parts[0], work(0, parts[0])))
        print("| {} | {:,} | {:,} | {:,} |".format(step, *sizes))
        return super().fold(step, work, parts, merge)


def weigh(source):
    print("| Step | To each worker | To each task | From each task |\n|---|---|---|---|")
    options, runner = Options(truth="truth"), Weighing()
    with tempfile.TemporaryDirectory() as folder:
        reader, scratch = choose_reader(source, options), Location.of(folder)
        fitted = fit_model(source, reader, options, runner, Workspace(scratch, caches_keys=True))
        LabelPass(Labeller(*fitted), tally=False).run(source, runner)


def schedule(part, n_parts):
    """One step's graph with tasks that do nothing, on a scheduler in a process of its own."""
    dask, loopback = Path(sys.executable).with_name("dask"), ["--host", "127.0.0.1"]
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/scheduler.json"
        common = [*loopback, "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file]
        nodes = [
            psutil.Popen([dask, *role, *common, "--no-dashboard"], stderr=subprocess.DEVNULL)
            for role in (["scheduler", "--port", "0"], ["worker", "--no-nanny"])
        ]
        try:
            with Client(scheduler_file=file) as client:
                client.wait_for_workers(1)
                parts = [pickle.loads(pickle.dumps(part)) for _ in range(n_parts)]
                before, own = sum(nodes[0].cpu_times()[:2]), time.process_time()
                ClientRunner(client).fold("step", lambda *_: 1, parts, sum)
                busy, own = sum(nodes[0].cpu_times()[:2]) - before, time.process_time() - own
                memory = nodes[0].memory_info().rss / 1e9
        finally:
            for node in nodes:
                node.kill()
    print(
        f"{n_parts:,} parts, for each part and step: the scheduler {1e3 * busy / n_parts:.2f} ms,"
    )
    print(f"the client {1e3 * own / n_parts:.2f} ms. The scheduler ends at {memory:.2f} GB.")


@click.command(help=__doc__)
@click.option("--parts", default=100_000)
@click.option("--work", type=Path, default=HERE / "work", help="Where the data is kept.")
def main(parts, work):
    for name in "embed", "shapes":
        print(f"\n{name}: bytes\n")
        source = open_input([generate(name, 1_000_000, work)], Location.of(work))
        weigh(source)
    schedule(source.parts[0], parts)


if __name__ == "__main__":
    main()
