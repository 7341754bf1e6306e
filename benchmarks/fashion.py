"""Race gridpeak's default against EVoC and UMAP + HDBSCAN on Fashion-MNIST, as whole processes.

python benchmarks/fashion.py ../shared/data/labelled/image_fashion.parquet
"""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import click
import pyarrow.parquet as pq

from labelled import agreement, truth_of
from race import HERE, measure


def commands(source, output, peers, python):
    """Each tool reads the file's pixels, and writes `cluster` in its order to `output/labels`."""
    ours = [sys.executable, "-m", "gridpeak", "run", source, output, "--features", "embedding"]
    return {"gridpeak": [*ours, "--keep", "label", "--no-report", "--quiet"]} | {
        peer: [python, HERE / "peers.py", peer, source, output / "labels", 0] for peer in peers
    }


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.option("--peers", default="evoc,umap-hdbscan", help="From peers.py, as a,b.")
@click.option("--python", default=sys.executable, help="The interpreter that has the peers.")
@click.option("--repeats", default=3, help="Runs of each tool; the median counts.")
@click.option("--warm/--no-warm", default=True, help="First fill each tool's compile cache.")
def main(source, peers, python, repeats, warm):
    print("| Tool | Seconds | Time / gridpeak's | Peak GB | ARI | AMI |")
    print("|---|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as work:
        output = Path(work) / "output"
        tools = commands(source, output, filter(None, peers.split(",")), python)
        for tool, command in tools.items():
            runs = []
            for _ in range(warm + repeats):
                shutil.rmtree(output, ignore_errors=True)
                runs.append(measure(command))
            times, peaks = zip(*runs[warm:], strict=True)
            seconds = statistics.median(times)
            if tool == "gridpeak":
                base = seconds
            labels = pq.read_table(output / "labels")["cluster"].to_numpy()
            figures = [seconds, seconds / base, max(peaks)]
            figures += agreement(truth_of(source), labels).values()
            print(f"| {tool} | {' | '.join(f'{one:.2f}' for one in figures)} |", flush=True)


if __name__ == "__main__":
    main()
