"""What each tuned number of GS-DPC is worth: the change in mean ARI if it is lower or higher.

It ends with a cross-validation. Each family of sets is left out in turn, and scored with the
setting that is best on the other families.
"""

import argparse
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import gridpeak
from gridpeak_algorithms import gsdpc
from gridpeak_algorithms.gsdpc.parameters import DEFAULTS
from labelled import family, n_classes, table, truth_of
from quality_peers import prepared
from workloads import draw, purchases

# A term is switched off where it can be. Any other number is divided and multiplied by this.
FACTOR = 2
TERMS = {"flatten", "axes", "climb", "balance", "small", "narrow", "speck", "length", "share"}
TERMS |= {"wide", "chance", "extremes", "contrast", "gaussian", "doubt", "background"}
SCORED_ROWS = 20_000


def public_sets(data):
    """The group, family, points and labels of each set, prepared as `gridpeak.run` does."""
    for path in sorted([*data.glob("labelled/*.parquet"), *data.glob("suite/*.parquet")]):
        frame = pd.read_parquet(path).drop(columns="label")
        scaling = gridpeak.TableTransformer(missing="impute")
        points = prepared(path) if "embedding" in frame else scaling.fit_transform(frame)
        yield path.parent.name, family(path.stem), np.asarray(points), truth_of(path)


def planted_sets():
    """What the public sets lack: single masses, piles, and background (scored as a class)."""
    rng = np.random.default_rng(0)
    for n, d in (300, 2), (1000, 2), (3000, 3), (100_000, 2), (3000, 10), (3000, 100):
        for mass in rng.uniform, rng.normal:
            yield "planted", "masses", mass(size=(n, d)), np.zeros(n, int)
    for n, idle in (2000, 0.6), (5000, 0), (5000, 0.6):
        yield "planted", "piles", *purchases(n, rng, idle)
    for n in 12_000, 40_000, 200_000:
        points, truth = draw("shapes", n)
        yield "planted", "shapes", points, truth + 1
    for n, d, apart in (2000, 2, 4), (100_000, 2, 3.3), (5000, 10, 4.5), (600, 2, 12):
        truth = rng.integers(3, size=n)
        corners = np.pad([(0, 0), (1, 0), (0.5, 0.87)], ((0, 0), (0, d - 2)))
        yield "planted", "blobs", apart * corners[truth] + rng.normal(size=(n, d)), truth


def scorer(points, truth):
    """A function from parameters to the ARI without k and with it. The grid is built once."""
    state = gridpeak.GSDPC().fit(points).model_.state
    rows = np.flatnonzero(truth >= 0)[:: len(truth) // SCORED_ROWS + 1]
    cell = state.index.locate(np.asfortranarray(points[rows], float))[0]

    def score(parameters):
        method = gsdpc.Prepared(state.cells, parameters=parameters)
        found = (method.cut(k).labels[cell] for k in (None, n_classes(truth)))
        return [adjusted_rand_score(truth[rows], labels) for labels in found]

    return score


def settings():
    yield "default", DEFAULTS
    for name, value in DEFAULTS._asdict().items():
        low = 0 if name in TERMS else type(value)(value / FACTOR)
        for changed in low, value * FACTOR:
            yield f"{name}={changed:g}", DEFAULTS._replace(**{name: changed})


def main(data):
    rows = []
    for group, kin, points, truth in [*public_sets(data), *planted_sets()]:
        score = scorer(points, truth)
        rows += [(name, group, kin, *score(parameters)) for name, parameters in settings()]
    scores = pd.DataFrame(rows, columns=["setting", "group", "family", "ARI", "ARI, k"])
    means = scores.groupby(["setting", "group"], sort=False)[["ARI", "ARI, k"]].mean().unstack()
    means.columns = [f"{group}: {score}" for score, group in means.columns]
    change = means - means.loc["default"]
    print(table(change.drop("default").T, "Change", means.loc["default"]))

    scores["both"] = scores[["ARI", "ARI, k"]].mean(axis=1)
    families = scores.pivot_table("both", "setting", "family")
    best = {name: families.drop(columns=name).mean(axis=1).idxmax() for name in families}
    held_out = np.mean([families.loc[setting, name] for name, setting in best.items()])
    print(f"\nMean over families: {families.loc['default'].mean():.3f} with the defaults, ", end="")
    print(f"{held_out:.3f} with the setting chosen on the other families: {best}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds labelled/ and suite/")
    # Resampling takes most of the time, and changes no label.
    with mock.patch.object(gsdpc, "stability", lambda *_: None):
        main(parser.parse_args().data)
