"""The web pages of a large cluster."""

import json
import statistics
import time
import urllib.request

from . import corpora
from .ours import local_cluster
from .report import header, row


def pages() -> None:
    header("Page", "Median", "Worst")
    with local_cluster() as cluster:
        cluster.drive("fill", "1000000")
        cluster.hdfs("put", corpora.english(1), "/in")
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
