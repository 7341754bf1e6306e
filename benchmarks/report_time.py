"""What judging, profiling and reporting add to a job of a million rows.

    python benchmarks/report_time.py FOLDER

Each figure is the least of several whole processes. `describe` is the verdict, the scores and the
profiles, which every job has. The report is timed as a step, and as the difference that --no-report
makes to the process.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from workloads import gaussians, generate

ROWS = 1_000_000


def embeddings(root):
    """Topics as 384 float32 values in a list column, each row with a sentence of ten words."""
    folder = root / f"topics-{ROWS}"
    for part in range(10) if not (folder / "_SUCCESS").exists() else ():
        folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(part)
        points, truth = gaussians(ROWS // 10, rng, k=50, d=384, span=1, seed=0, dtype=np.float32)
        words = np.array(["".join(one) for one in rng.choice(list("abcdefgh"), (500, 6))])
        picked = (truth[:, None] * 10 + rng.geometric(0.05, (len(truth), 10))) % len(words)
        columns = {
            "embedding": pa.FixedSizeListArray.from_arrays(points.ravel(), 384),
            "text": [" ".join(one) for one in words[picked].tolist()],
        }
        pq.write_table(pa.table(columns), folder / f"part-{part}.parquet")
    (folder / "_SUCCESS").touch()
    return folder


def timed(source, output, *options):
    """The seconds of the process, and of its steps `describe` and `report`."""
    words = [sys.executable, "-m", "gridpeak", "run", source, output, "--overwrite", "--quiet"]
    start = time.perf_counter()
    subprocess.run([*words, *options], check=True)
    seconds = time.perf_counter() - start
    steps = json.loads((output / "summary.json").read_text())["timings"]
    return seconds, steps["describe"], steps.get("report", 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the generated inputs and the output")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    root, kmeans = arguments.folder, ["--algorithm", "kmeans", "-k"]
    jobs = {
        "shapes, 2-D": (generate("shapes", ROWS, root), ["--exclude", "truth"]),
        "blobs, 8-D, K-means": (
            generate("blobs", ROWS, root),
            ["--exclude", "truth", *kmeans, "32"],
        ),
        "embeddings, 384-D, with text, K-means": (
            embeddings(root),
            ["--metric", "cosine", "--keep", "text", *kmeans, "50"],
        ),
    }
    print("| 1M rows | Whole job | `describe` | `report` | Difference |\n|---|--:|--:|--:|--:|")
    for name, (source, options) in jobs.items():
        (whole, describe, report), (bare, _, _) = (
            np.min(
                [timed(source, root / "out", *options, switch) for _ in range(arguments.repeats)], 0
            )
            for switch in ("--report", "--no-report")
        )
        cells = (f"{one:.2f} s" for one in (whole, describe, report, whole - bare))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
