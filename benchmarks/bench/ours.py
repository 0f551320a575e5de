"""minihdfs as it ships."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import network
from .hadoop import Hadoop
from .measure import DRIVER, ROOT, WORK, Steps, Words, run, scratch, server, steps, wait_until

HDFS = DRIVER.with_name("hdfs")


@dataclass
class Cluster:
    home: Path
    prefix: Words = ()

    @property
    def env(self) -> dict[str, str]:
        return {"HDFS_HOME": str(self.home)}

    def hdfs(self, *words: str | Path) -> str:
        return run([*self.prefix, HDFS, *words], self.env)

    def drive(self, *words: str | Path) -> Steps:
        return steps(run([*self.prefix, DRIVER, *words], self.env))

    def pids(self) -> list[int]:
        return [
            node["pid"] for node in json.loads(self.hdfs("cluster", "status", "--json"))["nodes"]
        ]

    def java_client(self) -> Hadoop:
        folder, token = self.home / "hadoop", self.home / "token"
        self.hdfs("hadoop-home", folder)
        self.hdfs("admin", "token", "--file", token)
        env = {"HADOOP_TOKEN_FILE_LOCATION": str(token)}
        return Hadoop(folder / "etc/hadoop", env=env, servers=self.pids())


def own_wordcount() -> Path:
    """WordCount's source as a user's crate, built with Cargo's default release profile."""
    crate = WORK / "own-wordcount"
    (crate / "src").mkdir(parents=True, exist_ok=True)
    example = (ROOT / "examples/longest-line/Cargo.toml").read_text()
    manifest = example.replace("../..", str(ROOT)).replace("longest-line", "own-wordcount")
    (crate / "Cargo.toml").write_text(manifest + "\n[workspace]\n")
    (crate / "Cargo.lock").write_text((ROOT / "Cargo.lock").read_text())
    job = (ROOT / "mapreduce/src/jobs/wordcount.rs").read_text()
    main = "fn main() -> std::process::ExitCode { minihdfs_mapreduce::main::<WordCount>() }"
    (crate / "src/main.rs").write_text(job.replace("crate::", "minihdfs_mapreduce::") + main)
    run(["cargo", "build", "--release"], cwd=crate)
    return crate / "target/release/own-wordcount"


@contextmanager
def local_cluster(
    namenodes: int = 1, datanodes: int = 3, config: str = "", prefix: Words = ()
) -> Iterator[Cluster]:
    with scratch() as home:
        (home / "config.toml").write_text(config)
        cluster = Cluster(home, prefix)
        cluster.hdfs("cluster", "start", f"--namenodes={namenodes}", f"--datanodes={datanodes}")
        try:
            yield cluster
        finally:
            cluster.hdfs("cluster", "stop")


@contextmanager
def distant_cluster(round_trip_ms: float) -> Iterator[Cluster]:
    """All its packets have 1,500 bytes at most. With a delay, its client is across a link."""
    with network.link(round_trip_ms) as (far, near), scratch() as folder, ExitStack() as servers:
        run([*far, "ip", "link", "set", "lo", "mtu", "1500"])
        cluster = Cluster(folder / "admin", near if round_trip_ms else far)

        def start(kind: str, name: str) -> None:
            home = {"HDFS_HOME": str(folder / name)}
            servers.enter_context(server([*far, HDFS, kind], home))

        cluster.hdfs("admin", "init", f"{network.FAR}:8020", folder / "nn1")
        start("namenode", "nn1")
        for name in ("dn1", "dn2", "dn3"):
            cluster.hdfs("admin", "add-node", name, folder / name)
            start("datanode", name)
        wait_until(lambda: cluster.hdfs("admin", "report").count(" live ") == 3)
        yield cluster
