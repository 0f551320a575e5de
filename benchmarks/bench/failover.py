"""Three NameNodes."""

import json
import os
import signal
import statistics
import subprocess
import time

from . import corpora
from .measure import DRIVER, steps, wait_until
from .ours import Cluster, local_cluster
from .report import header, row

TRIALS = 20
CHANGES = 20_000
ROUNDS = 3
BUSY_SECONDS = 60


def term(cluster: Cluster) -> int:
    return int(json.loads(cluster.hdfs("admin", "report", "--json"))["term"])


def longest_gap(cluster: Cluster, blow: signal.Signals) -> float:
    nodes = json.loads(cluster.hdfs("cluster", "status", "--json"))["nodes"]
    leader = next(node["pid"] for node in nodes if node.get("leader"))
    with subprocess.Popen(
        [DRIVER, "gaps", "3"], env=os.environ | cluster.env, stdout=subprocess.PIPE, text=True
    ) as writer:
        time.sleep(0.5)
        os.kill(leader, blow)
        output, _ = writer.communicate()
    if blow == signal.SIGSTOP:
        os.kill(leader, signal.SIGCONT)
    cluster.hdfs("cluster", "start")
    wait_until(lambda: cluster.hdfs("admin", "report").count(" follower ") == 2)
    return steps(output)["longest-gap"]


def failover() -> None:
    header(f"Longest gap in writes, over {TRIALS} trials", "Median s", "Worst s")
    blows = {"killed": signal.SIGKILL, "frozen": signal.SIGSTOP, "told to stop": signal.SIGTERM}
    with local_cluster(namenodes=3) as cluster:
        for name, blow in blows.items():
            gaps = [longest_gap(cluster, blow) for _ in range(TRIALS)]
            row(f"The leader is {name}", f"{statistics.median(gaps):.2f}", f"{max(gaps):.2f}")


def three_namenodes() -> None:
    header("64 at a time", "One NameNode", "Three", "Share")
    with local_cluster() as one, local_cluster(namenodes=3) as three:
        runs = [
            [cluster.drive("metadata", str(CHANGES)) for cluster in (one, three)]
            for _ in range(ROUNDS)
        ]
        for step in runs[0][0]:
            alone, together = (
                CHANGES / statistics.median(run[which][step] for run in runs) for which in (0, 1)
            )
            row(f"{step} a second", f"{alone:,.0f}", f"{together:,.0f}", f"{together / alone:.0%}")

        before, deadline = term(three), time.monotonic() + BUSY_SECONDS
        three.hdfs("put", corpora.code(), "/in")
        while time.monotonic() < deadline:
            three.hdfs("run", "wordcount", "--reducers", "3", "/in", "/out")
            three.hdfs("rm", "-r", "-skipTrash", "/out")
        row(f"Elections in {BUSY_SECONDS} s of WordCount", "", str(term(three) - before), "")
