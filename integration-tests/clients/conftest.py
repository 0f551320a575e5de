"""A local cluster for each test that asks for one."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parents[2]
HDFS = Path(os.environ.get("HDFS_BINARY", ROOT / "target/debug/hdfs-under-test"))


@dataclass
class Cluster:
    home: Path

    @property
    def env(self) -> dict[str, str]:
        return os.environ | {"HDFS_HOME": str(self.home)}

    def output(self, *words: str | Path, stdin: bytes = b"") -> bytes:
        done = subprocess.run(
            [HDFS, *words], env=self.env, input=stdin, capture_output=True, check=False
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def hdfs(self, *words: str | Path, stdin: bytes = b"") -> str:
        return self.output(*words, stdin=stdin).decode().strip()

    def status(self) -> Any:
        return json.loads(self.hdfs("cluster", "status", "--json"))

    def kill(self, name: str) -> None:
        pid = next(node["pid"] for node in self.status()["nodes"] if node["name"] == name)
        os.kill(pid, 9)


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
