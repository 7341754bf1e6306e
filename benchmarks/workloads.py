"""The generated workloads, as folders of Parquet files with `id` and any planted `truth`."""

from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROWS_PER_FILE = {"shapes": 1_000_000, "blobs": 1_000_000, "embed": 250_000, "vectors": 100_000}
TEXTS = Path(__file__).parents[2] / "shared/data/labelled"  # embeddings, in `text_*.parquet`


def shapes(n, rng):
    """Nested rings, two spirals, a wavy band and three blobs in a square, with 5% noise."""

    def curve(x, y):
        return np.column_stack([x, y]) + rng.normal(0, 0.5, (len(x), 2))

    def ring(m, radius):
        angle = rng.uniform(0, 2 * np.pi, m)
        return curve(25 + radius * np.cos(angle), 72 + radius * np.sin(angle))

    def spiral(m, phase):
        angle = np.sqrt(rng.uniform(1.5**2, 10**2, m))
        return curve(73 + 2 * angle * np.cos(angle + phase), 72 + 2 * angle * np.sin(angle + phase))

    def band(m):
        x = rng.uniform(5, 95, m)
        return curve(x, 36 + 4 * np.sin(x / 5))

    makers = [
        (0.05, lambda m: rng.uniform(0, 100, (m, 2))),
        (0.20, lambda m: ring(m, 19)),
        (0.10, lambda m: ring(m, 9)),
        (0.16, lambda m: spiral(m, 0)),
        (0.16, lambda m: spiral(m, np.pi)),
        (0.18, band),
        (0.10, lambda m: rng.normal((20, 14), 2.5, (m, 2))),
        (0.04, lambda m: rng.normal((52, 14), 1.5, (m, 2))),
        (0.01, lambda m: rng.normal((82, 14), 0.8, (m, 2))),
    ]
    truth = rng.choice(len(makers), n, p=[share for share, _ in makers])
    points = np.empty((n, 2))
    for label, (_, make) in enumerate(makers):
        points[truth == label] = make(np.count_nonzero(truth == label))
    return points, truth - 1


def gaussians(n, rng, *, k, d, span, seed, dtype=np.float64):
    """Unequal Gaussians. `seed` fixes the mixture and `rng` draws the rows."""
    plan = np.random.default_rng(seed)
    centres = plan.uniform(-span, span, (k, d)).astype(dtype)
    sigma = plan.uniform(0.6, 1.4, (k, 1)).astype(dtype)
    truth = rng.choice(k, n, p=plan.dirichlet(np.full(k, 1.5)))
    return centres[truth] + sigma[truth] * rng.standard_normal((n, d), dtype), truth


def purchases(n, rng, idle=0):
    """Counts of four goods for three kinds of customer. A share is `idle`: a fourth kind."""
    truth = rng.integers(3, size=n)
    rates = np.column_stack([np.where(np.eye(3), 12, 0.1), np.full(3, 0.3)])[truth]
    counts = rng.poisson(rates * rng.gamma(8, 1 / 8, (n, 1))).astype(float)
    buys = rng.random(n) >= idle
    return counts * buys[:, None], np.where(buys, truth, 3)


def vectors(n, rng):
    """Mixes of three real embeddings: they have those rows' covariance, and no planted answer."""
    a, b, c = _embeddings()[rng.integers(len(_embeddings()), size=(3, n))]
    rows = a + np.float32(0.35) * (b - c)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@cache
def _embeddings():
    if not (paths := sorted(TEXTS.glob("text_*.parquet"))):
        raise SystemExit(f"the workload `vectors` needs the text sets in {TEXTS}")
    return np.vstack([as_matrix(pq.read_table(path)["embedding"]) for path in paths])


def as_matrix(column):
    """A column of lists as (n, d) float32."""
    blocks = [chunk.flatten().to_numpy().reshape(len(chunk), -1) for chunk in column.chunks]
    return np.concatenate(blocks, dtype=np.float32)


def draw(name, n, seed=0, part=0):
    """`n` rows of a workload and their planted labels, if any; -1 is noise."""
    rng = np.random.default_rng([seed, part, 1])
    if name == "vectors":
        return vectors(n, rng), None
    if name == "shapes":
        return shapes(n, rng)
    if name == "blobs":
        return gaussians(n, rng, k=32, d=8, span=8, seed=seed)
    return gaussians(n, rng, k=100, d=64, span=2, seed=seed, dtype=np.float32)


def generate(name, n_rows, root, seed=0):
    """The folder under `root` that holds the workload, written if it is not there yet."""
    folder = Path(root) / f"{name}-{n_rows}-{seed}"
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        step = ROWS_PER_FILE[name]
        for part, start in enumerate(range(0, n_rows, step)):
            points, truth = draw(name, min(step, n_rows - start), seed, part)
            if truth is None:
                lists = pa.FixedSizeListArray.from_arrays(points.ravel(), points.shape[1])
                columns = {"embedding": lists}
            else:
                columns = {f"x{j}": np.ascontiguousarray(x) for j, x in enumerate(points.T)}
                columns["truth"] = truth.astype(np.int32)
            table = pa.table({"id": np.arange(start, start + len(points)), **columns})
            pq.write_table(table, folder / f"part-{part:05}.parquet")
        (folder / "_SUCCESS").touch()
    return folder
