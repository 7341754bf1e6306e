"""A DAG for Airflow 3. Set the paths, and put `gridpeak` on the PATH of Airflow's workers."""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG
from airflow.timetables.interval import CronDataIntervalTimetable

with DAG(
    "gridpeak",
    # The run at 03:00 is for the day before, which is its `ds`.
    schedule=CronDataIntervalTimetable("0 3 * * *", timezone="UTC"),
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    max_active_runs=1,
    default_args={"retries": 2, "retry_delay": timedelta(minutes=30)},
):
    BashOperator(
        task_id="cluster",
        bash_command=(
            "/etc/gridpeak/nightly.sh /lake/events /lake/clusters {{ ds }}"
            " --config /etc/gridpeak/job.toml"
        ),
    )
