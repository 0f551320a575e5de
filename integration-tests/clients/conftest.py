"""A local cluster for each test that asks for one, and Hadoop's Java client."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parents[2]
HDFS = Path(os.environ.get("HDFS_BINARY", ROOT / "target/debug/hdfs-under-test"))


def run(*words: str | Path, env: dict[str, str] | None = None, stdin: bytes = b"") -> bytes:
    done = subprocess.run(
        words,
        env=os.environ | (env or {}),
        input=stdin,
        capture_output=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, (done.stdout + done.stderr).decode()[-5000:]
    return done.stdout


@dataclass
class Cluster:
    home: Path

    @property
    def env(self) -> dict[str, str]:
        return os.environ | {"HDFS_HOME": str(self.home)}

    def output(self, *words: str | Path, stdin: bytes = b"") -> bytes:
        return run(HDFS, *words, env=self.env, stdin=stdin)

    def hdfs(self, *words: str | Path, stdin: bytes = b"") -> str:
        return self.output(*words, stdin=stdin).decode().strip()

    def status(self) -> Any:
        return json.loads(self.hdfs("cluster", "status", "--json"))

    def kill(self, name: str) -> None:
        pid = next(node["pid"] for node in self.status()["nodes"] if node["name"] == name)
        os.kill(pid, 9)

    def hadoop_env(self, with_token: bool = True) -> dict[str, str]:
        """What a user of Hadoop's clients would set."""
        folder, token = self.home / "hadoop", self.home / "token"
        self.hdfs("hadoop-home", folder)
        self.hdfs("admin", "token", "--file", token)
        env = {"HADOOP_HOME": str(folder), "HADOOP_CONF_DIR": str(folder / "etc/hadoop")}
        if with_token:
            return self.env | env | {"HADOOP_TOKEN_FILE_LOCATION": str(token)}
        return self.env | env | {"HADOOP_USER_NAME": "guest"}


@dataclass
class Java:
    class_path: str

    def command(self, env: dict[str, str], *words: str | Path) -> list[str | Path]:
        quick_start = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        return ["java", *quick_start, "-cp", f"{env['HADOOP_CONF_DIR']}:{self.class_path}", *words]

    def run(self, env: dict[str, str], *words: str | Path) -> bytes:
        return run(*self.command(env, *words), env=env)

    def shell(self, env: dict[str, str], *words: str | Path) -> bytes:
        return self.run(env, "org.apache.hadoop.fs.FsShell", *words)


@pytest.fixture(scope="session")
def java(tmp_path_factory: pytest.TempPathFactory) -> Java:
    sources, classes = Path(__file__).parent / "java", tmp_path_factory.mktemp("java")
    goal = ["dependency:build-classpath", f"-Dmdep.outputFile={classes / 'jars'}"]
    run("mvn", "--quiet", "--batch-mode", "--file", sources / "pom.xml", *goal)
    jars = (classes / "jars").read_text()
    run("javac", "-Xlint:all,-path", "-Werror", "-cp", jars, "-d", classes, *sources.glob("*.java"))
    return Java(f"{classes}:{sources}:{jars}")


@pytest.fixture
def apache_hdfs(tmp_path: Path, java: Java) -> Iterator[dict[str, str]]:
    """A real NameNode and DataNode on loopback. Yields the environment for their clients."""
    folder = tmp_path / "apache"
    # The servers do not start without the folders of their web pages, which the jar lacks.
    for name in ("hdfs", "datanode", "static"):
        (folder / "webapps" / name).mkdir(parents=True)
    settings = {
        "fs.defaultFS": f"hdfs://127.0.0.1:{free_port()}",
        "hadoop.tmp.dir": folder,
        "dfs.replication": 1,
        "dfs.namenode.fs-limits.min-block-size": 512,
        "dfs.namenode.http-address": "127.0.0.1:0",
        "dfs.datanode.hostname": "localhost",
        **{f"dfs.datanode.{port}address": "127.0.0.1:0" for port in ("", "http.", "ipc.")},
    }
    lines = (
        f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items()
    )
    (folder / "core-site.xml").write_text(f"<configuration>{''.join(lines)}</configuration>")
    (folder / "hdfs-site.xml").symlink_to("core-site.xml")
    env = {"HADOOP_CONF_DIR": str(folder), "URI": str(settings["fs.defaultFS"])}
    package = "org.apache.hadoop.hdfs"
    java.run(env, f"{package}.server.namenode.NameNode", "-format")
    with ExitStack() as servers:
        for name in ("namenode.NameNode", "datanode.DataNode"):
            server = subprocess.Popen(java.command(env, f"{package}.server.{name}"))
            servers.enter_context(server)
            servers.callback(server.kill)
        report = java.command(env, f"{package}.tools.DFSAdmin", "-report")
        wait_until(
            lambda: (
                b"Live datanodes" in subprocess.run(report, check=False, capture_output=True).stdout
            )
        )
        yield env


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@pytest.fixture
def start(tmp_path: Path) -> Iterator[Callable[..., Cluster]]:
    cluster = Cluster(tmp_path / "home")

    def start_with(*options: str) -> Cluster:
        cluster.hdfs("cluster", "start", *options)
        return cluster

    yield start_with
    cluster.hdfs("cluster", "stop")


def wait_until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 90
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)
