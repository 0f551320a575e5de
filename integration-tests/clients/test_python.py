"""The clients that are not Java."""

import io
import json
import random
import sys
from pathlib import Path
from urllib.parse import quote, urlsplit

import fsspec
import hdfs
import hdfs_native
import pandas
import pytest
import requests
from conftest import run

BYTES = random.Random(1).randbytes(3_500_000)
BLOCK = 1 << 20
NAMES = ["a b", "a+b", "100%", "d=1", "x%3Ay", "a;b", "q?#", "ä日本"]


def web_files(cluster):
    web = urlsplit(cluster.status()["web"])
    return {"host": web.hostname, "port": web.port, "token": cluster.hdfs("admin", "token")}


def test_hdfs_package(start):
    cluster = start()
    client = hdfs.TokenClient(cluster.status()["web"], cluster.hdfs("admin", "token"))
    client.write("/tmp/f", iter([BYTES[:5], BYTES[5:]]), blocksize=BLOCK)
    client.write("/tmp/f", b"more", append=True)
    with client.read("/tmp/f", offset=BLOCK - 3, length=BLOCK + 9) as part:
        assert part.read() == BYTES[BLOCK - 3 : 2 * BLOCK + 6]
    assert cluster.output("cat", "/tmp/f") == BYTES + b"more"
    assert client.status("/tmp/missing", strict=False) is None
    with pytest.raises(hdfs.HdfsError, match="exists"):
        client.write("/tmp/f", b"other")
    client.rename("/tmp/f", "/tmp/g")
    assert client.list("/tmp") == ["g"] and client.delete("/tmp/g") and not client.delete("/tmp/g")


def test_fsspec_and_pandas(start):
    cluster = start()
    options = web_files(cluster)
    files = fsspec.filesystem("webhdfs", **options)
    # It appends each block. Its own mode "ab" fails before it sends a byte, whatever the server.
    with files.open("/tmp/f", "wb", block_size=BLOCK) as file:
        for offset in range(0, len(BYTES), 700_000):
            file.write(BYTES[offset : offset + 700_000])
    assert files.cat_file("/tmp/f") == BYTES
    assert files.cat_file("/tmp/f", 2_000_000, 2_000_100) == BYTES[2_000_000:2_000_100]
    with pytest.raises(FileNotFoundError):
        files.cat_file("/tmp/missing")

    frame = pandas.DataFrame({"number": range(100_000), "text": ["ä", "b"] * 50_000})
    url = f"webhdfs://{options.pop('host')}:{options.pop('port')}/tmp/frame"
    frame.to_parquet(url, storage_options=options)
    assert pandas.read_parquet(url, storage_options=options).equals(frame)
    assert pandas.read_parquet(io.BytesIO(cluster.output("cat", "/tmp/frame"))).equals(frame)


@pytest.mark.parametrize("with_token", [True, False])
def test_hdfs_native(start, monkeypatch, with_token):
    cluster = start() if with_token else start("--trust-usernames")
    for name, value in cluster.hadoop_env(with_token).items():
        monkeypatch.setenv(name, value)
    settings = {"hadoop.security.authentication": "token"} if with_token else {}
    client = hdfs_native.Client("hdfs://minihdfs", settings)
    with client.create("/tmp/f", hdfs_native.WriteOptions(block_size=BLOCK)) as file:
        file.write(BYTES)
    with client.append("/tmp/f") as file:
        file.write(BYTES)
    with client.read("/tmp/f") as file:
        assert file.read() == cluster.output("cat", "/tmp/f") == BYTES * 2
        assert file.read_range(BLOCK - 3, BLOCK + 9) == BYTES[BLOCK - 3 : 2 * BLOCK + 6]
    assert [entry.path for entry in client.list_status("/tmp")] == ["/tmp/f"]


def test_curl(start, tmp_path):
    cluster = start()
    (tmp_path / "f").write_bytes(BYTES)
    url = f"{cluster.status()['web']}/webhdfs/v1/tmp/f?op="
    curl = ["curl", "-fsSL", "-H", f"Authorization: Bearer {cluster.hdfs('admin', 'token')}"]
    run(*curl, "-T", tmp_path / "f", f"{url}CREATE&blocksize={BLOCK}")
    run(*curl, "--data-binary", "more", f"{url}APPEND")
    assert run(*curl, f"{url}OPEN") == BYTES + b"more"
    assert run(*curl, f"{url}OPEN&offset={BLOCK - 1}&length=2") == BYTES[BLOCK - 1 : BLOCK + 1]


def test_webhdfs_refuses_clearly(start):
    cluster = start("--trust-usernames")
    cluster.hdfs("put", "-", "/tmp/secret", stdin=b"secret")
    cluster.hdfs("chmod", "600", "/tmp/secret")
    admin = cluster.hdfs("stat", "%u", "/tmp/secret")
    url = f"{cluster.status()['web']}/webhdfs/v1"

    def refusal(method, rest, **headers):
        reply = requests.request(method, url + rest, headers=headers)
        return reply.status_code, reply.json()["RemoteException"]["exception"]

    denied = "AccessControlException"
    assert refusal("GET", "/tmp/secret?op=OPEN&user.name=guest") == (403, denied)
    assert refusal("PUT", f"/new?op=MKDIRS&user.name={admin}") == (403, denied)
    assert refusal("PUT", "/new?op=MKDIRS&user.name=hdfs") == (401, denied)
    assert refusal("GET", "/?op=LISTSTATUS&delegation=AAAA") == (401, denied)
    assert refusal("GET", "/?op=LISTSTATUS&user.name=a", Origin="http://a.test") == (401, denied)
    assert refusal("GET", "/?op=LISTSTATUS&user.name=a", Host="a.test") == (401, denied)
    unsupported = (400, "UnsupportedOperationException")
    assert refusal("PUT", "/tmp?op=CREATESNAPSHOT&user.name=a") == unsupported

    cluster.hdfs("cluster", "stop")
    cluster.hdfs("cluster", "start")
    assert refusal("GET", "/?op=LISTSTATUS&user.name=guest") == (401, denied)


def rclone(cluster, *words):
    address = urlsplit(cluster.status()["hdfs"]).netloc
    remote = {"TYPE": "hdfs", "NAMENODE": address, "USERNAME": "guest"}
    env = {f"RCLONE_CONFIG_MINI_{name}": value for name, value in remote.items()}
    return run("rclone", *words, env=env)


def metric(cluster, name):
    lines = requests.get(cluster.status()["web"] + "/metrics").text.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))


def test_rclone_copies_many_small_files(start, tmp_path):
    cluster, tree = start("--trust-usernames"), tmp_path / "tree"
    for number in range(500):
        file = tree / str(number % 10) / str(number)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(BYTES[number : 11 * number + 1])
    rclone(cluster, "copy", "--retries=1", "--low-level-retries=1", tree, "mini:/tmp/tree")
    rclone(cluster, "check", "--download", tree, "mini:/tmp/tree")
    assert json.loads(cluster.hdfs("fsck", "/tmp/tree", "--json"))["files"] == 500
    assert metric(cluster, "minihdfs_open_files") == 0


def test_names_are_the_same_through_every_interface(start, java, tmp_path):
    cluster = start("--trust-usernames")
    env, web = cluster.hadoop_env(with_token=False), cluster.status()["web"]
    env |= {"LC_ALL": "C.UTF-8"}
    (tmp_path / "names").mkdir()
    for name in NAMES:
        (tmp_path / "names" / name).write_text(name)
    python = hdfs.InsecureClient(web, "guest")
    cluster.hdfs("put", tmp_path / "names", "/tmp/own")
    java.shell(env, "-put", tmp_path / "names", "/tmp/java")
    java.shell(env, "-put", tmp_path / "names", "webhdfs://minihdfs/tmp/javaweb")
    python.upload("/tmp/python", str(tmp_path / "names"))
    rclone(cluster, "copy", tmp_path / "names", "mini:/tmp/go")

    def contents(folder: Path):
        return {str(it.relative_to(folder)): it.read_text() for it in folder.glob("*/[!.]*")}

    cluster.hdfs("get", "/tmp", tmp_path / "own")
    java.shell(env, "-get", "/tmp", tmp_path / "java")
    java.shell(env, "-get", "webhdfs://minihdfs/tmp", tmp_path / "javaweb")
    python.download("/tmp", str(tmp_path / "python"))
    rclone(cluster, "copy", "mini:/tmp", tmp_path / "go")
    ways = ["own", "java", "javaweb", "python", "go"]
    expected = {f"{way}/{name}": name for way in ways for name in NAMES}
    assert {way: contents(tmp_path / way) for way in ways} == dict.fromkeys(ways, expected)
    for name in NAMES:
        url = f"{web}/webhdfs/v1/tmp/own/{quote(name, safe='+;=')}?op=OPEN&user.name=guest"
        assert requests.get(url).content.decode() == name


MRJOB = """
from mrjob.job import MRJob
from mrjob.step import MRStep

class Commonest(MRJob):
    def split(self, _, line):
        self.increment_counter("text", "lines")
        yield from ((word, 1) for word in line.split())

    def add(self, word, counts):
        yield word, sum(counts)

    def gather(self, word, counts):
        yield None, (sum(counts), word)

    def choose(self, _, pairs):
        yield max(pairs)

    def steps(self):
        first = MRStep(mapper=self.split, combiner=self.add, reducer=self.gather)
        return [first, MRStep(reducer=self.choose)]

if __name__ == "__main__":
    Commonest.run()
"""


def test_mrjob_runs_two_steps(start, tmp_path):
    cluster = start()
    (tmp_path / "job.py").write_text(MRJOB)
    (tmp_path / "text").write_text("b a b\nc b\n" * 50)
    job = [sys.executable, tmp_path / "job.py", "-r", "hadoop", "--no-conf", tmp_path / "text"]
    both = ["sh", "-c", 'exec "$@" 2>&1', "sh"]
    printed = run(*both, *job, "--python-bin=/usr/bin/python3", env=cluster.hadoop_env()).decode()
    assert '\n150\t"b"\n' in printed
    assert "\ttext\n\t\tlines=100\n" in printed
