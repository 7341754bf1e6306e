"""Real places have clusters at every scale, so nothing but the method keeps a result steady."""

import numpy as np
import pyarrow.parquet as pq

import gridpeak


def test_few_ids_change_when_one_row_in_a_hundred_is_dropped(shared, tmp_path):
    def ids(rows, name, **options):
        pq.write_table(rows, tmp_path / f"{name}.parquet")
        options |= {"geo": "latitude,longitude", "report": False}
        result = gridpeak.run(tmp_path / f"{name}.parquet", tmp_path / name, **options)
        return pq.read_table(result.labels_path)["cluster"].to_numpy()

    rows = pq.read_table(shared / "real" / "socal_earthquakes.parquet")
    kept = np.random.default_rng(0).random(len(rows)) >= 0.01
    before = ids(rows, "all")[kept]
    assert np.mean(before != ids(rows.filter(kept), "most", previous=tmp_path / "all")) < 0.03
