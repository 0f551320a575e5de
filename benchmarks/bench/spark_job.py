"""Runs SQL statements in Spark, and writes the last one's rows. Takes them and the output."""

import sys

from pyspark.sql import SparkSession

SETTINGS: dict[str, str | int | float | bool] = {
    "spark.master": "local[2]",
    "spark.driver.memory": "8g",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
    "spark.sql.shuffle.partitions": 2,
    "spark.sql.autoBroadcastJoinThreshold": "100m",
    "spark.ui.enabled": False,
}

if __name__ == "__main__":
    spark = SparkSession.builder.config(map=dict(SETTINGS)).getOrCreate()
    *_, result = map(spark.sql, sys.argv[1].split(";"))
    result.write.text(sys.argv[2])
    spark.stop()
