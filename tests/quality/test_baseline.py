"""No public set may fall below its own recorded ARI, however the others fare.

After a deliberate change, `python benchmarks/quality.py ../shared/data --write-baseline` records
the scores anew, and the diff of `baseline.csv` shows what each set gained or lost.
"""

import pandas as pd
import pytest

from quality import BASELINE, OURS, gridpeak_scores
from quality_peers import PEERS

RECORDED = pd.read_csv(BASELINE, index_col="set")
SLACK = 0.02  # Another processor rounds differently, which can move a border.


@pytest.mark.parametrize("name", RECORDED.index)
def test_a_set_keeps_its_ari_without_and_with_k(shared, name):
    scores = gridpeak_scores(shared / f"{name}.parquet")
    for method, recorded in zip(OURS, RECORDED.loc[name], strict=True):
        assert scores[method]["ARI"] >= recorded - SLACK, method


def test_every_set_has_a_baseline(shared):
    sets = {f"{name}/{path.stem}" for name in PEERS for path in (shared / name).glob("*.parquet")}
    assert sets == set(RECORDED.index)
