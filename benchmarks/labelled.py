"""Labelled data sets and Markdown tables, for the quality benchmarks."""

import numpy as np
import pandas as pd


def read(path):
    """The (n, d) rows and (n,) labels of a CSV or Parquet file whose last column is the label."""
    values = (pd.read_csv if path.suffix == ".csv" else pd.read_parquet)(path).to_numpy(float)
    return np.ascontiguousarray(values[:, :-1]), values[:, -1].astype(int)


def table(rows, corner):
    """`{row: {column: number}}` as Markdown, with a last row of means."""
    frame = pd.DataFrame(rows).T
    frame.loc["**mean**"] = frame.mean()
    lines = [[corner, *frame.columns], ["---", *["---:"] * frame.shape[1]]]
    lines += [[name, *(f"{value:.3f}" for value in row)] for name, row in frame.iterrows()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
