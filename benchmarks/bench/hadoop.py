"""Apache Hadoop from Maven's jars, which lack its native library."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from . import network
from .measure import ROOT, WORK, Steps, Words, run, scratch, server, steps, wait_until

VERSION = "3.5.0, with the examples of 3.3.6 and the Streaming jar of 3.3.4"
WEB = "127.0.0.1:9870"
JVM = ["-XX:+UseParallelGC", "--add-opens=java.base/java.lang=ALL-UNNAMED"]
LOG4J = """
log4j.rootLogger=ERROR,stderr
log4j.logger.org.apache.hadoop.mapreduce.Job=INFO
log4j.appender.stderr=org.apache.log4j.ConsoleAppender
log4j.appender.stderr.target=System.err
log4j.appender.stderr.layout=org.apache.log4j.SimpleLayout
"""
# Two tasks at a time with large buffers, and no waiting between polls.
JOB_SETTINGS: dict[str, object] = {
    "mapreduce.client.completion.pollinterval": 50,
    "mapreduce.client.progressmonitor.pollinterval": 50,
    "mapreduce.task.io.sort.mb": 700,
    "mapreduce.task.io.sort.factor": 64,
    "mapreduce.local.map.tasks.maximum": 2,
    "mapreduce.local.reduce.tasks.maximum": 2,
    "mapreduce.job.reduce.slowstart.completedmaps": 1,
    **{f"mapreduce.{kind}.speculative": False for kind in ("map", "reduce")},
    **{f"mapreduce.{kind}.memory.mb": 3072 for kind in ("map", "reduce")},
    **{f"mapreduce.{kind}.java.opts": " ".join([*JVM, "-Xmx2g"]) for kind in ("map", "reduce")},
}
YARN_SETTINGS: dict[str, object] = {
    "mapreduce.framework.name": "yarn",
    "yarn.nodemanager.log-dirs": "${hadoop.tmp.dir}/logs",
    "yarn.app.mapreduce.am.resource.mb": 3072,
    "yarn.app.mapreduce.am.command-opts": " ".join([*JVM, "-Xmx2g"]),
    "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": 100,
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 100,
    "yarn.resourcemanager.hostname": "localhost",
    "yarn.resourcemanager.connect.max-wait.ms": 20_000,
    "yarn.resourcemanager.connect.retry-interval.ms": 500,
    "yarn.nodemanager.resource.memory-mb": 3 * 3072,
    "yarn.nodemanager.aux-services": "mapreduce_shuffle",
    "yarn.nodemanager.vmem-check-enabled": False,
    "yarn.nodemanager.disk-health-checker.enable": False,
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": 100,
    "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
}


@cache
def class_path() -> str:
    folder, sources = WORK / "hadoop", ROOT / "benchmarks/hadoop"
    shutil.rmtree(folder, ignore_errors=True)
    goal = ["dependency:build-classpath", f"-Dmdep.outputFile={folder / 'jars'}"]
    run(["mvn", "--quiet", "--file", sources / "pom.xml", *goal])
    (folder / "lib").mkdir()
    for jar in map(Path, (folder / "jars").read_text().split(":")):
        (folder / "lib" / jar.name).symlink_to(jar)
    run(["javac", "-cp", f"{folder}/lib/*", "-d", folder, *sources.glob("*.java")])
    return f"{folder}:{folder}/lib/*"


@dataclass
class Hadoop:
    """A configuration, and the servers that run with it."""

    folder: Path
    prefix: Words = ()
    env: dict[str, str] = field(default_factory=dict)
    servers: list[int] = field(default_factory=list)

    def configure(self, settings: Mapping[str, object]) -> None:
        properties = "".join(
            f"<property><name>{name}</name><value>{value}</value></property>"
            for name, value in {"hadoop.tmp.dir": self.folder / "tmp", **settings}.items()
        )
        for name in ("core-site", "hdfs-site", "mapred-site", "yarn-site", "capacity-scheduler"):
            (self.folder / f"{name}.xml").write_text(f"<configuration>{properties}</configuration>")

    def command(self, *words: str | Path, heap: str = "2g") -> Words:
        (self.folder / "log4j.properties").write_text(LOG4J)
        java = ["java", *JVM, f"-Xmx{heap}", "-cp", f"{self.folder}:{class_path()}"]
        return [*self.prefix, *java, *words]

    def java(self, *words: str | Path, heap: str = "2g") -> str:
        return run(self.command(*words, heap=heap), self.env, cwd=self.folder)

    def shell(self, *words: str | Path) -> str:
        return self.java("org.apache.hadoop.fs.FsShell", *words)

    def drive(self, *words: str) -> Steps:
        return steps(self.java("Driver", *words))


@contextmanager
def local_runner() -> Iterator[Hadoop]:
    """With no HDFS and no YARN to pay for."""
    with scratch() as folder:
        hadoop = Hadoop(folder)
        hadoop.configure(JOB_SETTINGS)
        yield hadoop


@contextmanager
def cluster(guarded: bool = False, with_yarn: bool = False) -> Iterator[Hadoop]:
    """A NameNode and three DataNodes. If `guarded`, they sync and encrypt as minihdfs does.

    YARN listens everywhere and takes jobs from anyone, so all of it is on a host of its own.
    """
    with scratch() as folder, network.host() as inside, ExitStack() as servers:
        java_home = Path(shutil.which("java") or "java").resolve().parents[1]
        hadoop = Hadoop(folder, inside, {"JAVA_HOME": os.fspath(java_home)})
        libraries = class_path().replace(":", ",")
        settings = {
            "fs.defaultFS": "hdfs://127.0.0.1:8020",
            "dfs.blocksize": "64m",
            "dfs.namenode.http-address": WEB,
            "dfs.datanode.hostname": "localhost",
            **{f"dfs.datanode.{port}address": "127.0.0.1:0" for port in ("", "http.", "ipc.")},
            # There is no fourth node, and appends in quick succession would ask for one.
            "dfs.client.block.write.replace-datanode-on-failure.policy": "NEVER",
            "dfs.datanode.synconclose": guarded,
            "dfs.block.access.token.enable": guarded,
            "dfs.encrypt.data.transfer": guarded,
            "dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding",
            "yarn.application.classpath": libraries,
            "mapreduce.application.classpath": libraries,
        }
        hadoop.configure(settings | JOB_SETTINGS | YARN_SETTINGS)
        # The servers do not start without the folders of their web pages, which the jar lacks.
        for name in ("hdfs", "datanode", "static"):
            (folder / "webapps" / name).mkdir(parents=True)

        def start(name: str, *options: str) -> None:
            words = hadoop.command(f"org.apache.hadoop.{name}", *options)
            hadoop.servers.append(servers.enter_context(server(words, hadoop.env)))

        hadoop.java("org.apache.hadoop.hdfs.server.namenode.NameNode", "-format")
        start("hdfs.server.namenode.NameNode")
        for number in range(3):
            start("hdfs.server.datanode.DataNode", f"-Ddfs.datanode.data.dir={folder}/{number}")
        await_output(hadoop.java, "Live datanodes (3)", "hdfs.tools.DFSAdmin", "-report")
        if with_yarn:
            start("yarn.server.resourcemanager.ResourceManager")
            start("yarn.server.nodemanager.NodeManager")
            await_output(hadoop.java, "RUNNING", "yarn.client.cli.NodeCLI", "-list")
        yield hadoop


def await_output(java: Callable[..., str], text: str, tool: str, option: str) -> None:
    wait_until(lambda: text in java(f"org.apache.hadoop.{tool}", option))
