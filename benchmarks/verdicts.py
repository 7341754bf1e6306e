"""How often the verdict is right, on random cases whose answer is known.

    python benchmarks/verdicts.py --seed 1 --cases 400

A case draws its shape, size, dimensions, algorithm and k. One with planted groups counts only if
the algorithm found them, since the verdict judges the clusters and not the data.
"""

import argparse
from collections import Counter

import numpy as np
import pyarrow as pa
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

import gridpeak
from gridpeak.methods import METHODS


def _curve(rng, n, d):
    angle = rng.uniform(0, rng.choice([np.pi, 1.6 * np.pi, 2 * np.pi]), n)
    return np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.08, (n, 2))


def _mixed(rng, d):
    return np.eye(d) + rng.normal(0, rng.choice([0, 0.5]), (d, d))


FAMILIES = {"mass": 0.5, "apart": 0.22, "shapes": 0.08, "touching": 0.2}  # and their chances
MASSES = {
    "gaussian": lambda rng, n, d: rng.normal(size=(n, d)) @ _mixed(rng, d),
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "log-normal": lambda rng, n, d: np.exp(
        rng.uniform(0.5, 2) * (rng.normal(size=(n, d)) + rng.random() * rng.normal(size=(n, 1)))
    ),
    "pareto": lambda rng, n, d: rng.pareto(rng.uniform(1, 3), (n, d)),
    "counts": lambda rng, n, d: np.round(rng.lognormal(rng.uniform(0.5, 2), 0.8, (n, d))),
    "arc or ring": _curve,
}


def _blobs(rng, n, d, apart, k):
    """Unit Gaussians, each of which lies `apart` from the nearest other."""
    centres = [np.zeros(d)]
    while len(centres) < k:
        way = rng.normal(size=d)
        centre = centres[rng.integers(len(centres))] + apart * way / np.linalg.norm(way)
        if np.linalg.norm(centres - centre, axis=1).min() > apart - 1e-9:
            centres.append(centre)
    truth = rng.choice(k, n, p=rng.dirichlet(np.full(k, 6 if apart > 5 else 60)))
    return np.array(centres)[truth] + rng.normal(size=(n, d)), truth


def _shapes(rng, n, d):
    seed, noise = rng.integers(2**31), rng.uniform(0.03, 0.07)
    if rng.random() < 0.5:
        return make_moons(n, noise=noise, random_state=seed)
    return make_circles(n, noise=noise, factor=0.4, random_state=seed)


def draw_case(rng, most, family):
    """A family's name, its verdict, the points, their planted labels or None, and the options."""
    n, d = int(rng.choice([200, 1000, 5000, 30_000])), int(rng.choice([1, 2, 2, 3, 5, 10, 40]))
    n = min(n, most)
    drawn = rng.choice(list(FAMILIES), p=list(FAMILIES.values()))
    family = family or drawn
    algorithm, k, truth = str(rng.choice(list(METHODS))), int(rng.integers(2, 7)), None
    if family == "mass":
        name, expected, k = rng.choice(list(MASSES)), "continuous", rng.choice([2, 2, 3, 5, 8, 20])
        points = MASSES[name](rng, n, d)
    elif family == "apart":
        name, expected = "blobs 7 to 20 deviations apart", "distinct"
        points, truth = _blobs(rng, n, d, rng.uniform(7, 20), k)
    elif family == "shapes":
        name, expected, k = "moons and rings", "distinct", 2
        algorithm = str(rng.choice(["gsdpc", "spectral", "dbscan"]))
        points, truth = _shapes(rng, max(n, 500), d)
    else:
        name, expected = "blobs 3.2 to 4 deviations apart", "overlapping"
        algorithm = str(rng.choice(["gsdpc", "kmeans", "gmm", "fcm", "hierarchical", "spectral"]))
        points, truth = _blobs(rng, max(n, 500 * k), d, rng.uniform(3.2, 4), k)
    options = {"algorithm": algorithm, "scale": str(rng.choice(["auto", "none"]))}
    if "k" in METHODS[algorithm].options:
        options["k"] = int(k)
    if algorithm == "hierarchical" and truth is None:
        options["linkage"] = str(rng.choice(["ward", "single", "average", "complete"]))
    return str(name), expected, points, truth, options


def try_case(rng, most=30_000, family=None):
    """The family, the right verdict, the given one, and the case in words. None if none counts."""
    name, expected, points, truth, options = draw_case(rng, most, family)
    table = pa.table({f"x{j}": x for j, x in enumerate(points.T)})
    try:
        result = gridpeak.run(table, quiet=True, report=False, **options)
    except gridpeak.InputError:  # Some algorithms refuse many dimensions.
        return None
    labels = result.labels()["cluster"].to_numpy()
    least = 0.9 if expected == "distinct" else 0.7
    if truth is not None and adjusted_rand_score(truth, labels) < least:
        return None
    valleys = [one["valley"] for one in result.summary["clusters"][:8]]
    return name, expected, result.summary["verdict"], f"{points.shape} {options} {valleys}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=400)
    parser.add_argument("--rows", type=int, default=30_000, help="the most in a case")
    parser.add_argument("--family", choices=FAMILIES)
    arguments, tally = parser.parse_args(), {}
    for number in range(arguments.cases):
        rng = np.random.default_rng([arguments.seed, number])
        if case := try_case(rng, arguments.rows, arguments.family):
            name, expected, verdict, words = case
            tally.setdefault((expected, name), Counter())[verdict] += 1
            if verdict != expected:
                print(f"case {number}: {verdict} for {name} {words}", flush=True)
    print("| Data | Right verdict | `distinct` | `overlapping` | `continuous` |")
    print("|---|---|--:|--:|--:|")
    for (expected, name), found in sorted(tally.items()):
        counts = [str(found[one]) for one in ("distinct", "overlapping", "continuous")]
        print(f"| {name} | `{expected}` | {' | '.join(counts)} |")
    right = sum(found[expected] for (expected, _), found in tally.items())
    print(f"{right} of {sum(found.total() for found in tally.values())} are right")


if __name__ == "__main__":
    main()
