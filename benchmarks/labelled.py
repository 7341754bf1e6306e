"""Labelled data sets and Markdown tables, for the quality benchmarks."""

import numpy as np
import pandas as pd


def read(path):
    """The (n, d) rows and (n,) labels of a CSV or Parquet file whose last column is the label."""
    values = (pd.read_csv if path.suffix == ".csv" else pd.read_parquet)(path).to_numpy(float)
    return np.ascontiguousarray(values[:, :-1]), values[:, -1].astype(int)


def truth_of(path):
    """The (n,) labels of a Parquet set. A row labelled -1 is clustered, but not scored."""
    return pd.read_parquet(path, columns=["label"])["label"].to_numpy()


def n_classes(truth):
    return len(np.unique(truth[truth >= 0]))


def agreement(truth, labels):
    """ARI and AMI over the labelled rows. A method's noise counts as one more cluster."""
    from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

    pair = truth[truth >= 0], labels[truth >= 0]
    return {"ARI": adjusted_rand_score(*pair), "AMI": adjusted_mutual_info_score(*pair)}


def family(name):
    """A set's name begins with its family, as in `text_banking77`."""
    return name.partition("_")[0]


def table(rows, corner, mean=None):
    """`{row: {column: number}}` as Markdown, with a last row of their `mean`."""
    frame = pd.DataFrame(rows).T
    frame.loc["**mean**"] = frame.mean(skipna=False) if mean is None else mean
    lines = [[corner, *frame.columns], ["---", *["---:"] * frame.shape[1]]]
    lines += [
        [name, *("" if np.isnan(value) else f"{value:.3f}" for value in row)]
        for name, row in frame.iterrows()
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
