"""The other systems, each installed from its own registry and kept on loopback."""

import sys
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from .measure import ROOT, WORK, run, scratch, server, steps, wait_until

# The fastest of the forms tried: most words are grouped before the rarer separators are looked for.
DUCKDB_WORDCOUNT = """
    SELECT w, sum(n)::BIGINT FROM (
      SELECT n, unnest(string_split(
        replace(replace(replace(x, chr(9), ' '), chr(12), ' '), chr(13), ' '), ' ')) w
      FROM (SELECT x, count(*) n FROM (SELECT unnest(string_split(l, ' ')) x FROM lines)
            WHERE x <> '' GROUP BY x))
    WHERE w <> '' GROUP BY w ORDER BY w"""
DUCKDB_SORT = "FROM lines ORDER BY l[1:10]"

HDFS_WEB = "127.0.0.1:19870"
Drive = Callable[..., dict[str, float]]

LOG4J = """
log4j.rootLogger=ERROR,stderr
log4j.appender.stderr=org.apache.log4j.ConsoleAppender
log4j.appender.stderr.target=System.err
log4j.appender.stderr.layout=org.apache.log4j.SimpleLayout
"""


def duckdb(query: str, source: Path, output: Path) -> None:
    """Runs `query` over the table `lines` in a new process, and syncs the result."""
    lines = f"""read_csv('{source}', columns={{'l': 'VARCHAR'}}, delim=chr(1), quote='', escape='',
                         header=false, auto_detect=false, strict_mode=false)"""
    copy = f"""COPY (WITH lines AS (FROM {lines}) {query})
               TO '{output}' (header false, delimiter '\t', quote '')"""
    run([sys.executable, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1])", copy])
    run(["sync", "--data", output])


def gnu_sort(source: Path, output: Path) -> None:
    run(["sort", "--parallel=2", "--buffer-size=4G", "--output", output, source], {"LC_ALL": "C"})
    run(["sync", "--data", output])


@cache
def hadoop_class_path() -> str:
    folder, sources = WORK / "hadoop", ROOT / "benchmarks/hadoop"
    jars = folder / "jars"
    if not jars.exists():
        goal = ["dependency:build-classpath", f"-Dmdep.outputFile={jars}"]
        folder.mkdir(parents=True, exist_ok=True)
        run(["mvn", "--quiet", "--file", sources / "pom.xml", *goal])
    run(["javac", "-cp", jars.read_text(), "-d", folder, *sources.glob("*.java")])
    return f"{folder}:{jars.read_text()}"


def hadoop_wordcount(class_path: str, source: Path, output: Path) -> None:
    """On the local job runner, with no HDFS and no YARN to pay for."""
    settings = {
        "mapreduce.job.reduces": 2,
        "mapreduce.local.map.tasks.maximum": 2,
        "mapreduce.local.reduce.tasks.maximum": 2,
        "mapreduce.client.completion.pollinterval": 50,
        "mapreduce.client.progressmonitor.pollinterval": 50,
        "fs.local.block.size": 64 << 20,
        "hadoop.tmp.dir": output.parent / "hadoop-tmp",
    }
    java = ["java", "-Xmx4g", "-XX:+UseParallelGC", "-cp", class_path]
    options = [f"-D{name}={value}" for name, value in settings.items()]
    run([*java, "WordCount", *options, source, output])
    run(["sync", "--data", *output.glob("part-*")])


@contextmanager
def apache_hdfs(guarded: bool) -> Iterator[Drive]:
    """A NameNode and three DataNodes. If `guarded`, they sync and encrypt as minihdfs does."""
    with scratch() as folder, ExitStack() as servers:
        settings = {
            "fs.defaultFS": "hdfs://127.0.0.1:19000",
            "dfs.blocksize": "64m",
            "dfs.namenode.http-address": HDFS_WEB,
            "dfs.namenode.name.dir": folder / "name",
            "dfs.datanode.hostname": "localhost",
            **{f"dfs.datanode.{port}address": "127.0.0.1:0" for port in ("", "http.", "ipc.")},
            "dfs.datanode.synconclose": guarded,
            "dfs.block.access.token.enable": guarded,
            "dfs.encrypt.data.transfer": guarded,
            "dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding",
        }
        properties = "".join(
            f"<property><name>{name}</name><value>{value}</value></property>"
            for name, value in settings.items()
        )
        for name in ("core-site.xml", "hdfs-site.xml"):
            (folder / name).write_text(f"<configuration>{properties}</configuration>")
        (folder / "log4j.properties").write_text(LOG4J)
        # The servers do not start without the folders of their web pages, which the jar lacks.
        for name in ("hdfs", "datanode", "static"):
            (folder / "webapps" / name).mkdir(parents=True)
        java = ["java", "-XX:+UseParallelGC", "-Xmx2g", "-cp", f"{folder}:{hadoop_class_path()}"]
        package = "org.apache.hadoop.hdfs"
        run([*java, f"{package}.server.namenode.NameNode", "-format"])
        servers.enter_context(server([*java, f"{package}.server.namenode.NameNode"]))
        for number in range(3):
            disk = f"-Ddfs.datanode.data.dir={folder / str(number)}"
            servers.enter_context(server([*java, f"{package}.server.datanode.DataNode", disk]))
        report = [*java, f"{package}.tools.DFSAdmin", "-report"]
        wait_until(lambda: "Live datanodes (3)" in run(report))
        yield java_client(folder)


def java_client(configuration: Path, env: dict[str, str] | None = None) -> Drive:
    (configuration / "log4j.properties").write_text(LOG4J)
    java = ["java", "-XX:+UseParallelGC", "-Xmx2g", "-cp", f"{configuration}:{hadoop_class_path()}"]
    return lambda *words: steps(run([*java, "Driver", *words], env))


@contextmanager
def seaweedfs() -> Iterator[str]:
    """A master, three volume servers and a filer that keeps three copies. Yields its address."""
    weed = WORK / "seaweedfs/bin/weed"
    if not weed.exists():
        run(
            [
                "micromamba",
                "create",
                "-y",
                "-p",
                WORK / "seaweedfs",
                "-c",
                "conda-forge",
                "seaweedfs",
            ]
        )
    with scratch() as folder, ExitStack() as servers:

        def start(kind: str, port: int, folder_flag: str, *options: str) -> None:
            (folder / str(port)).mkdir()
            place = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-port={port}"]
            data = f"{folder_flag}={folder / str(port)}"
            servers.enter_context(server([weed, f"-logdir={folder}", kind, *place, data, *options]))

        master = "-master=127.0.0.1:19333"
        start("master", 19333, "-mdir", "-peers=none", "-telemetry=false", "-volumeSizeLimitMB=256")
        for port in (19340, 19341, 19342):
            start("volume", port, "-dir", master, "-max=30")
        socket = f"-localSocket={folder / 'filer.sock'}"
        start("filer", 19888, "-defaultStoreDir", master, socket, "-defaultReplicaPlacement=002")
        probe = urllib.request.Request("http://127.0.0.1:19888/probe", b"x" * 4000, method="PUT")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        wait_until(lambda: direct.open(probe, timeout=30).status == 201)
        yield "127.0.0.1:19888"
