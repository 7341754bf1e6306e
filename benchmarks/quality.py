"""ARI and AMI of gridpeak's defaults and of its peers, on real sets and on the benchmark suite.

python benchmarks/quality.py ../shared/data                     everything; needs the `peers` extra
python benchmarks/quality.py ../shared/data --only gridpeak --peer-scores peers.json
python benchmarks/quality.py ../shared/data --write-baseline    after a change to the method
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from labelled import agreement, family, n_classes, table, truth_of
from quality_peers import PEERS, Peers, prepared

BASELINE = Path(__file__).parents[1] / "tests" / "quality" / "baseline.csv"
OURS = ("gridpeak", "gridpeak, k")


def gridpeak_labels(path, k=None, seed=0):
    """The (n,) labels that `gridpeak.run` gives a set. Only text gets an option of its own."""
    import gridpeak

    options = {
        "features": [name for name in pq.read_schema(path).names if name not in ("label", "text")],
        "metric": "cosine" if family(path.stem) == "text" else "euclidean",
        "missing": "impute",
    }
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "out"
        result = gridpeak.run(
            path, output, k=k, seed=seed, keep="label", report=False, quiet=True, **options
        )
        return pq.read_table(result.labels_path)["cluster"].to_numpy()


def gridpeak_scores(path, seed=0):
    """`{method: {score: value}}` without and with k."""
    truth = truth_of(path)
    return {
        name: agreement(truth, gridpeak_labels(path, k, seed))
        for name, k in zip(OURS, (None, n_classes(truth)), strict=True)
    }


def peer_scores(path, known):
    """The name and the scores of each of the set's peers that is not `known` yet."""
    if missing := [name for name in PEERS[path.parent.name] if name not in known]:
        truth = truth_of(path)
        peers = Peers(prepared(path), n_classes(truth))
        for name in missing:
            yield name, agreement(truth, PEERS[path.parent.name][name](peers))


def tables(folder, scores):
    """Markdown for `{set: {method: {score: value}}}`. Each set counts once in the mean."""
    ran = {name for methods in scores.values() for name in methods}
    methods = [name for name in (*OURS, *PEERS[folder]) if name in ran]
    methods.sort(key=lambda name: name.endswith(", k"))
    for score in ("ARI", "AMI"):
        sets = pd.DataFrame(
            [{method: one[score] for method, one in row.items()} for row in scores.values()],
            list(scores),
            methods,
        )
        families = {name: rows.mean(skipna=False) for name, rows in sets.groupby(family)}
        yield f"## {folder}: {score}"
        yield table(families, "Family", sets.mean(skipna=False))
        yield table(sets.T, "Set")


def write_baseline(scores):
    """Replace the lines of these `{(folder, set): scores}` in the table that the tests check."""
    lines = pd.read_csv(BASELINE, index_col="set").T.to_dict("list") if BASELINE.exists() else {}
    for (folder, name), found in scores.items():
        lines[f"{folder}/{name}"] = [found[method]["ARI"] for method in OURS]
    frame = pd.DataFrame(lines, ["without_k", "with_k"]).T.sort_index()
    frame.to_csv(BASELINE, index_label="set", float_format="%.3f")


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path, help="the folder that holds labelled/ and suite/")
    add("--sets", default="*/*", help="a pattern such as 'suite/*' or '*/text_*'")
    add("--only", choices=["gridpeak", "peers"], help="run nothing else")
    add("--peer-scores", type=Path, help="JSON file that keeps the peers' scores between runs")
    add("--seed", type=int, default=0, help="gridpeak's seed")
    add("--write-baseline", action="store_true", help="run gridpeak alone, for tests/quality")
    given = parser.parse_args()
    if given.write_baseline and (given.seed or given.only == "peers"):
        parser.error("the baseline is that of gridpeak with seed 0")
    found = given.data.glob(f"{given.sets}.parquet")
    given.paths = sorted(path for path in found if path.parent.name in PEERS)
    if not given.paths:
        parser.error(f"{given.data} has no sets like {given.sets} in {' or '.join(PEERS)}")
    return given


def main():
    given = parse_arguments()
    file = given.peer_scores
    kept = json.loads(file.read_text()) if file and file.exists() else {}
    scores = {}
    for path in given.paths:
        print(path.stem, file=sys.stderr)
        peers = kept.setdefault(f"{path.parent.name}/{path.stem}", {})
        if given.only != "gridpeak" and not given.write_baseline:
            for name, found in peer_scores(path, peers):
                peers[name] = found
                if file:  # At once, so that a run that is stopped can go on from here.
                    file.write_text(json.dumps(kept, indent=1))
        ours = {} if given.only == "peers" else gridpeak_scores(path, given.seed)
        scores[path.parent.name, path.stem] = ours | peers
    if given.write_baseline:
        write_baseline(scores)
    for folder in PEERS:
        if sets := {name: found for (home, name), found in scores.items() if home == folder}:
            print(*tables(folder, sets), sep="\n\n", end="\n\n")


if __name__ == "__main__":
    main()
