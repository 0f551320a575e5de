"""Hadoop's own client, Spark, and importing from Hadoop."""

import random
import subprocess
import sys

import pytest
from conftest import HDFS, run

BYTES = random.Random(1).randbytes(3_000_000)
SMALL_BLOCKS = "-Ddfs.blocksize=1m"


def outcomes(java, env, uri):
    lines = java.run(env, "Contracts", uri).decode().splitlines()
    return [line.split(" ", 3)[1:] for line in lines if line.startswith("OUTCOME ")]


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_contract(start, java, scheme):
    found = outcomes(java, start().hadoop_env(), f"{scheme}://minihdfs/")
    print(len(found), *[it for it in found if it[0] != "SUCCESSFUL"], sep="\n")
    assert False


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_real(apache_hdfs, java, scheme):
    found = outcomes(java, apache_hdfs, apache_hdfs[scheme] + "/")
    print(len(found), *[it for it in found if it[0] != "SUCCESSFUL"], sep="\n")
    assert False


@pytest.mark.parametrize("with_token", [True, False])
@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_shell(start, java, tmp_path, scheme, with_token):
    cluster = start() if with_token else start("--trust-usernames")
    env, path = cluster.hadoop_env(with_token), f"{scheme}://minihdfs/tmp/f"
    (tmp_path / "f").write_bytes(BYTES)
    java.shell(env, SMALL_BLOCKS, "-put", tmp_path / "f", path)
    java.shell(env, "-appendToFile", tmp_path / "f", path)
    assert java.shell(env, "-cat", path) == cluster.output("cat", "/tmp/f") == BYTES * 2
    # Java cannot spell this one.
    cluster.hdfs("touchz", "/tmp/12:00")
    owner = cluster.hdfs("stat", "%u", "/tmp/12:00") if with_token else "guest"
    rows = [row.split() for row in java.shell(env, "-ls", path[:-1]).decode().splitlines()[1:]]
    assert [row[1:3] + row[4:5] for row in rows if row[-1] == path] == [["3", owner, "6000000"]]
    assert len(rows) == 2
    # As HDFS 3.5.0 has it.
    assert java.shell(env, "-checksum", path).decode().split()[1:] == ["X"]


def test_a_refusal_names_both_ways_in(start, java):
    env = start().hadoop_env(with_token=False)
    with pytest.raises(AssertionError, match="hdfs admin token.*--trust-usernames"):
        java.shell(env, "-ls", "/")


def test_a_writer_survives_its_datanode_and_its_namenode(start, java, tmp_path):
    cluster = start("--datanodes", "5", "--namenodes", "3")
    env, data = cluster.hadoop_env(), random.Random(2).randbytes(20_000_005)
    (tmp_path / "f").write_bytes(data)
    command = java.command(env, "Writer", tmp_path / "f", "/tmp/f")
    with subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as writer:
        try:
            for part, line in enumerate(writer.stdout):
                flushed, node = line.split()
                assert cluster.output("cat", "/tmp/f")[: int(flushed)] == data[: int(flushed)]
                if part in (0, 1):
                    cluster.kill(node)
                elif part == 2:
                    assert java.shell(env, "-cat", "/tmp/f").startswith(data[: int(flushed)])
                    cluster.kill("nn1")
                print(file=writer.stdin, flush=True)
            assert (writer.wait(), part) == (0, 4)
        finally:
            writer.kill()
    assert java.shell(env, "-cat", "/tmp/f") == data


SPARK = """
from pyspark.sql import SparkSession

builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
spark = builder.config("spark.driver.host", "127.0.0.1").getOrCreate()
rows = spark.range(200_000).selectExpr("id", "concat('a b:', id % 5) AS part")
rows.write.partitionBy("part").parquet("hdfs://minihdfs/tmp/table")
groups = spark.read.parquet("hdfs://minihdfs/tmp/table").groupBy("part").sum("id")
print(sorted(map(tuple, groups.collect())))
"""


def test_spark_writes_and_reads_partitioned_parquet(start):
    cluster = start()
    local = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    printed = run(sys.executable, "-c", SPARK, env=cluster.hadoop_env() | local).decode()
    assert printed.strip() == str([(f"a b:{n}", sum(range(n, 200_000, 5))) for n in range(5)])
    assert "/tmp/table/part=a b%3A4" in cluster.hdfs("ls", "/tmp/table")


def test_import_keeps_everything_and_goes_on_where_it_was(start, java, apache_hdfs, tmp_path):
    cluster, tree = start(), tmp_path / "tree"
    (tree / "deep/er/empty").mkdir(parents=True)
    files = {"large": BYTES, "nothing": b"", "deep/ä 100%": b"odd"}
    files |= {f"deep/er/{number}": b"%d" % number for number in range(30)}
    for name, contents in files.items():
        (tree / name).write_bytes(contents)
    (tree / "large").chmod(0o640)
    java.shell(apache_hdfs, SMALL_BLOCKS, "-put", "-p", tree, "/tree")
    java.shell(apache_hdfs, "-chown", "-R", "ann:staff", "/tree/deep")
    source = apache_hdfs["hdfs"] + "/tree"

    def report(*options):
        done = subprocess.run(
            [HDFS, "import", *options, source], env=cluster.env, capture_output=True, text=True
        )
        return done.returncode, done.stderr

    assert report() == (0, "Files copied and read back: 33 (2.9 M). Here already: 0.\n")
    facts = ["%n %F %u %g %a %b %Y", "/tree", "/tree/*", "/tree/*/*", "/tree/deep/er/*"]
    theirs = java.shell(apache_hdfs, "-stat", *facts).decode().strip()
    assert sorted(cluster.hdfs("stat", *facts).splitlines()) == sorted(theirs.splitlines())
    assert all(cluster.output("cat", f"/tree/{name}") == files[name] for name in files)
    sums = [java.shell(env, "-checksum", "/tree/large") for env in (apache_hdfs, cluster.hadoop_env())]
    assert sums[0] == sums[1]

    cluster.hdfs("rm", "/tree/deep/er/7")
    cluster.hdfs("put", "-f", "-", "/tree/large", stdin=b"mine")
    code, words = report()
    assert code == 1 and "differs; --overwrite" in words and "back: 1 (1). Here already: 31" in words
    assert cluster.output("cat", "/tree/large") == b"mine"
    assert report("--overwrite")[0] == 0 and cluster.output("cat", "/tree/large") == BYTES
