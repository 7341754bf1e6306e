import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.real

HERE = Path(__file__).parent
PYTHON = HERE.parents[1] / ".venv/spark/bin/python"


def test_spark_reads_back_its_vectors_and_times_with_the_labels(tmp_path):
    command = [PYTHON, HERE / "spark_job.py", Path(sys.executable).with_name("gridpeak")]
    env = os.environ | {"PYSPARK_PYTHON": str(PYTHON), "SPARK_LOCAL_IP": "127.0.0.1"}
    done = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.count("is read back") == 2
