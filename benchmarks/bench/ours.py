"""minihdfs as it ships."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .measure import ROOT, WORK, Words, run, scratch, server, steps, wait_until

HDFS = ROOT / "target/release/hdfs"
DRIVER = ROOT / "target/release/driver"


@dataclass
class Cluster:
    home: Path
    prefix: Words = ()

    @property
    def env(self) -> dict[str, str]:
        return {"HDFS_HOME": str(self.home)}

    def hdfs(self, *words: str | Path) -> str:
        return run([*self.prefix, HDFS, *words], self.env)

    def drive(self, *words: str | Path) -> dict[str, float]:
        return steps(run([*self.prefix, DRIVER, *words], self.env))

    def pids(self) -> list[int]:
        return [
            node["pid"] for node in json.loads(self.hdfs("cluster", "status", "--json"))["nodes"]
        ]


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
def local_cluster(namenodes: int = 1) -> Iterator[Cluster]:
    with scratch() as home:
        cluster = Cluster(home)
        cluster.hdfs("cluster", "start", "--namenodes", str(namenodes))
        try:
            yield cluster
        finally:
            cluster.hdfs("cluster", "stop")


@contextmanager
def ethernet_cluster() -> Iterator[Cluster]:
    """In a network namespace whose one link carries packets of 1,500 bytes. It needs root."""
    link = "ip link set lo mtu 1500 up && ip address add 10.0.0.1/32 dev lo && exec sleep infinity"
    with scratch() as folder, ExitStack() as servers:
        holder = servers.enter_context(server(["unshare", "--net", "sh", "-c", link]))
        wait_until(lambda: Path(f"/proc/{holder}/comm").read_text() == "sleep\n")
        cluster = Cluster(folder / "admin", ["nsenter", f"--net=/proc/{holder}/ns/net"])

        def start(kind: str, name: str) -> None:
            home = {"HDFS_HOME": str(folder / name)}
            servers.enter_context(server([*cluster.prefix, HDFS, kind], home))

        cluster.hdfs("admin", "init", "10.0.0.1:8020", folder / "nn1")
        start("namenode", "nn1")
        for name in ("dn1", "dn2", "dn3"):
            cluster.hdfs("admin", "add-node", name, folder / name)
            start("datanode", name)
        wait_until(lambda: cluster.hdfs("admin", "report").count(" live ") == 3)
        yield cluster
