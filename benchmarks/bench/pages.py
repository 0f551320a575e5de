"""The web pages of a large cluster, and what an idle one costs."""

import json
import statistics
import time
import urllib.request

import psutil

from . import corpora
from .measure import header, row
from .ours import Cluster, local_cluster

IDLE_SECONDS = 20


def idle_percent(cluster: Cluster) -> str:
    servers = [psutil.Process(pid) for pid in cluster.pids()]
    time.sleep(3)
    before = sum(sum(server.cpu_times()[:2]) for server in servers)
    time.sleep(IDLE_SECONDS)
    spent = sum(sum(server.cpu_times()[:2]) for server in servers) - before
    return f"{100 * spent / IDLE_SECONDS:.2f}%"


def pages() -> None:
    header("What", "Median", "Worst")
    with local_cluster() as cluster:
        row("An idle cluster, of one core", idle_percent(cluster), "")
        cluster.drive("fill", "1000000")
        cluster.hdfs("put", corpora.tiny(), "/in")
        splits = "-Dmapreduce.input.fileinputformat.split.maxsize=104"
        job = json.loads(cluster.hdfs("run", "wordcount", "--json", splits, "/in", "/out"))
        web = json.loads(cluster.hdfs("cluster", "status", "--json"))["web"]
        token = {"Authorization": f"Bearer {cluster.hdfs('admin', 'token').strip()}"}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        addresses = {
            "Overview": "/",
            "A folder of a million files": "/files/full",
            "The middle of it": "/files/full?after=5",
            f"A job of {job['maps']['total']:,} tasks": f"/jobs/{job['id']}",
        }
        for name, address in addresses.items():
            times = []
            for _ in range(20):
                started = time.perf_counter()
                direct.open(urllib.request.Request(web + address, headers=token)).read()
                times.append(1000 * (time.perf_counter() - started))
            row(name, f"{statistics.median(times):.1f} ms", f"{max(times):.1f} ms")
