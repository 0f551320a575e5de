"""Hadoop's own client, Spark, and importing from Hadoop."""

import random
import subprocess
import sys

import pytest
from conftest import HDFS, run

BYTES = random.Random(1).randbytes(3_000_000)
SMALL_BLOCKS = "-Ddfs.blocksize=1m"
# Of those bytes in such blocks. The test of `import` asks HDFS for it too.
CHECKSUM = b"2048MD5-of-512CRC32C\t000002000000000000000800a59b9ee4177151f83fe538dd249c0994\n"
# These fail against HDFS 3.5.0 too, for what its own client does.
FAILING = {
    "hdfs": [],
    "webhdfs": [
        "LeaseRecovery.testLeaseRecovery",
        "LeaseRecovery.testLeaseRecoveryFileNotExist",
        "LeaseRecovery.testLeaseRecoveryFileOnDirectory",
        "Seek.testNegativeSeek",
        "Seek.testReadFullyPastEOF",
        "Seek.testSeekPastEndOfFileThenReseekAndRead",
        "Seek.testSeekReadClosedFile",
    ],
}


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_contract(start, java, scheme):
    printed = java.run(start().hadoop_env(), "Contracts", f"{scheme}://minihdfs/").decode()
    outcomes = [line.split(" ", 3) for line in printed.splitlines() if line.startswith("OUTCOME ")]
    assert len(outcomes) == 141
    failures = {name: cause for _, status, name, cause in outcomes if status != "SUCCESSFUL"}
    assert {name: failures[name] for name in failures.keys() - FAILING[scheme]} == {}


@pytest.mark.parametrize("with_token", [True, False])
@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_shell(start, java, tmp_path, scheme, with_token):
    cluster = start() if with_token else start("--trust-usernames")
    env, path = cluster.hadoop_env(with_token), f"{scheme}://minihdfs/tmp/f"
    (tmp_path / "f").write_bytes(BYTES)
    java.shell(env, SMALL_BLOCKS, "-put", tmp_path / "f", path)
    assert java.shell(env, "-checksum", path).endswith(CHECKSUM)
    java.shell(env, "-appendToFile", tmp_path / "f", path)
    assert java.shell(env, "-cat", path) == cluster.output("cat", "/tmp/f") == BYTES * 2
    # Java cannot spell this one.
    cluster.hdfs("touchz", "/tmp/12:00")
    owner = cluster.hdfs("stat", "%u", "/tmp/12:00") if with_token else "guest"
    rows = [row.split() for row in java.shell(env, "-ls", path[:-1]).decode().splitlines()[1:]]
    assert [row[1:3] + row[4:5] for row in rows if row[-1] == path] == [["3", owner, "6000000"]]
    assert len(rows) == 2


def test_a_refusal_names_both_ways_in(start, java):
    env = start().hadoop_env(with_token=False)
    with pytest.raises(AssertionError, match="hdfs admin token.*--trust-usernames"):
        java.shell(env, "-ls", "/")


def test_a_writer_that_has_lost_its_lease_or_its_room_is_told_so(start, java):
    cluster = start()
    ousted, greedy = java.run(cluster.hadoop_env(), "Refusals").decode().splitlines()
    assert "taken over" in ousted and "quota of 3000 bytes" in greedy
    assert cluster.hdfs("cat", "/tmp/shared") == "AAAABBBBCCCCCCCC"
    assert cluster.hdfs("stat", "%b", "/tmp/small/f") == "1000"


def test_a_writer_survives_its_datanode_and_its_namenode(start, java, tmp_path):
    # Another test's cluster would take the usual port from the dead NameNode, and refuse the token.
    (tmp_path / "home").mkdir()
    (tmp_path / "home/config.toml").write_text('[gateway]\nhdfs = "127.0.0.1:0"\n')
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
    (tree / "deep").chmod(0o700)
    java.shell(apache_hdfs, SMALL_BLOCKS, "-put", "-p", tree, "/tree")
    java.shell(apache_hdfs, "-chown", "-R", "ann:staff", "/tree/deep")
    source = apache_hdfs["URI"] + "/tree"

    # What guards a file may be only its folder.
    cluster.hdfs("import", f"{source}/deep/er/0")
    assert cluster.hdfs("stat", "%u %a", "/tree/deep") == "ann 700"
    cluster.hdfs("rm", "-r", "/tree")

    def report(*options):
        done = subprocess.run(
            [HDFS, "import", *options, source],
            env=cluster.env,
            capture_output=True,
            text=True,
            check=False,
        )
        return done.returncode, done.stderr

    assert report() == (0, "Files copied and read back: 33 (2.9 M). Here already: 0.\n")
    facts = ["%n %F %u %g %a %b %Y", "/tree", "/tree/*", "/tree/*/*", "/tree/deep/er/*"]
    theirs = java.shell(apache_hdfs, "-stat", *facts).decode().strip()
    assert sorted(cluster.hdfs("stat", *facts).splitlines()) == sorted(theirs.splitlines())
    assert all(cluster.output("cat", f"/tree/{name}") == files[name] for name in files)
    assert java.shell(apache_hdfs, "-checksum", "/tree/large").endswith(CHECKSUM)

    cluster.hdfs("rm", "/tree/deep/er/7")
    cluster.hdfs("put", "-f", "-", "/tree/large", stdin=b"mine")
    cluster.hdfs("chmod", "777", "/tree/deep")
    code, words = report()
    assert "another owner, group or mode" in words
    assert (
        code == 1 and "differs; --overwrite" in words and "back: 1 (1). Here already: 31" in words
    )
    assert cluster.output("cat", "/tree/large") == b"mine"
    assert report("--overwrite")[0] == 0 and cluster.output("cat", "/tree/large") == BYTES
    assert cluster.hdfs("stat", "%a", "/tree/deep") == "700"
