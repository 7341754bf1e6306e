"""Run by Spark's Python: writes an input, has gridpeak label it, and reads the labels back."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession
from pyspark.sql.types import IntegerType

gridpeak = sys.argv[1]
spark = (
    SparkSession.builder.master("local[1]")
    .config("spark.ui.enabled", "false")
    .config("spark.sql.shuffle.partitions", "2")
    .config("spark.sql.session.timeZone", "America/New_York")
    .getOrCreate()
)


def row(number, noise):
    values = (noise + 15 * np.eye(4)[number % 3]).tolist()
    vector = Vectors.dense(values) if number % 2 else Vectors.sparse(4, range(3), values[:3])
    time = datetime(2026, 1, 1, 0, 0, 0, 123_456, UTC) + timedelta(minutes=number)
    return number, vector, time, {"at": [time]}, Decimal(number) / 4, time.date()


rows = [row(*one) for one in enumerate(np.random.default_rng(0).normal(size=(3000, 4)))]
frame = spark.createDataFrame(rows, ["id", "features", "time", "visits", "price", "date"])
frame = frame.withColumn("clock", frame.time.cast("timestamp_ntz"))
for stored_as in "INT96", "TIMESTAMP_MICROS":
    spark.conf.set("spark.sql.parquet.outputTimestampType", stored_as)
    frame.write.partitionBy("date").parquet(stored_as)
    command = [gridpeak, "run", stored_as, f"{stored_as}-out", "--features", "features"]
    subprocess.run(command, check=True)
    given, labelled = spark.read.parquet(stored_as), spark.read.parquet(f"{stored_as}-out/labels")
    assert labelled.schema["cluster"].dataType == IntegerType()
    assert labelled.drop("cluster").schema == given.schema, labelled.schema
    assert labelled.drop("cluster").sort("id").collect() == given.sort("id").collect()
    pairs = labelled.where("cluster >= 0").selectExpr("id % 3", "cluster").collect()
    assert len(pairs) > 2900 and len(set(pairs)) == len({one.cluster for one in pairs}) == 3
    print(stored_as, "is read back")
spark.stop()
