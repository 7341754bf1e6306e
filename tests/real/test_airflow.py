"""airflow_dag.py, nightly.sh and the job file of docs/operations.md on real Airflow."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gridpeak
from arrays import blobs
from clusters import CONFIGS, until
from tables import labels_in, write

pytestmark = pytest.mark.real

ROOT = CONFIGS.parent
AIRFLOW = ROOT / ".venv/airflow/bin/airflow"
A, B, C, D, E, F = (0, 0), (15, 0), (0, 15), (15, 15), (40, 40), (-30, 0)


@pytest.fixture
def airflow(tmp_path):
    """Starts an Airflow command. The paths are this test's, and a retry waits 15 s."""
    (tmp_path / "dags").mkdir()
    dag = (CONFIGS / "airflow_dag.py").read_text().replace("minutes=30", "seconds=15")
    dag = dag.replace("/etc/gridpeak", str(tmp_path)).replace("/lake", str(tmp_path))
    (tmp_path / "dags/gridpeak_dag.py").write_text(dag)
    shutil.copy(CONFIGS / "nightly.sh", tmp_path)
    job = re.search(r"```toml\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.S)[1]
    (tmp_path / "job.toml").write_text(re.sub(r"(?m)^cluster-config.*", "", job))
    env = os.environ | {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "SCARF_ANALYTICS": "false",
        "DO_NOT_TRACK": "1",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }

    def start(*arguments):
        with (tmp_path / "log").open("w") as log:
            return subprocess.Popen([AIRFLOW, *arguments], env=env, stdout=log, stderr=log)

    assert start("db", "migrate").wait(300) == 0
    return start


def test_three_days_a_retry_and_a_backfill(tmp_path, airflow):
    log, days = tmp_path / "log", {}

    def arrive(day, centres, n=4000):
        points, truth = blobs(n, centres, seed=day)
        write(tmp_path / f"events/date=2026-01-0{day}", points)
        days[day] = centres, truth

    def start(day):
        return airflow("dags", "test", "gridpeak", f"2026-01-0{day}T03:00:00+00:00")

    def succeeds(process):
        assert process.wait(300) == 0, log.read_text()[-3000:]

    arrive(2, [A, B, C, D])
    succeeds(start(2))
    arrive(3, [A, B, C, D], n=5)
    running = start(3)
    until(lambda: "return code 3" in log.read_text() or running.poll() is not None)
    assert "n_rows>=1000 is not met" in log.read_text()
    assert not (tmp_path / "clusters/2026-01-03").exists()
    arrive(3, [A, B, C, D, E])
    succeeds(running)
    arrive(4, [A, B, C, D])
    succeeds(start(4))
    arrive(1, [A, B, C, D, F])  # the backfill
    succeeds(start(1))
    succeeds(start(5))  # an empty day
    assert gridpeak.Result.load(tmp_path / "clusters/latest").summary["n_rows"] == 0
    arrive(6, [A, B, C, D, E, F])
    succeeds(start(6))

    pairs = set()
    for day, (centres, truth) in days.items():
        labels = labels_in(tmp_path / f"clusters/2026-01-0{day}")
        pairs |= {(one, np.median(labels[truth == at])) for at, one in enumerate(centres)}
    assert sorted(label for _, label in pairs) == list(range(6))
