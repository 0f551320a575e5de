"""Files and metadata, through every interface."""

import json
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from . import corpora, hadoop, seaweedfs
from .hadoop import Hadoop
from .measure import (
    DRIVER,
    MIB,
    Steps,
    busy_seconds,
    peak_memory,
    run,
    scratch,
    steps,
    timed,
    wait_until,
)
from .ours import HDFS, Cluster, distant_cluster, local_cluster
from .report import figure, header, row

LARGE_MIB = 2048
FILES = 20_000
# Where a system would need minutes for them all.
FEW_FILES = 2_000
METADATA = ("create", "stat", "list", "rename", "delete")
COSTS = ("CPU s", "Peak MiB")
GUARDED = "HDFS with syncs and encryption"

Drive = Callable[..., Steps]


def show(
    name: str,
    amount: int,
    columns: Sequence[str],
    load: Callable[[], Steps],
    servers: Sequence[int] = (),
) -> None:
    """Prints `amount` a second for each step of a load."""
    os.sync()
    cpu = busy_seconds()
    with peak_memory(servers, every=0.5) as peak:
        seconds = load()
    rates = (f"{amount / seconds[step]:,.0f}" if step in seconds else "" for step in columns)
    row(name, *rates, f"{busy_seconds() - cpu:.0f}", f"{peak.total:.0f}")


def java_clients(cluster: Cluster) -> Iterator[tuple[str, Drive, Sequence[int]]]:
    """Hadoop's client over both its protocols, against us and then against HDFS as it ships."""

    def both(name: str, client: Hadoop, web: str) -> Iterator[tuple[str, Drive, Sequence[int]]]:
        yield f"{name}, `hdfs://`", client.drive, client.servers
        webhdfs = partial(client.drive, "through", f"webhdfs://{web}/")
        yield f"{name}, WebHDFS", webhdfs, client.servers

    yield from both("minihdfs", cluster.java_client(), "minihdfs")
    with hadoop.cluster() as apache:
        yield from both("HDFS", apache, hadoop.WEB)


def warm(drive: Drive, load: str, amount: int) -> Callable[[], Steps]:
    """A tenth of the load comes first, for the JVMs' sake."""
    return partial(drive, load, str(max(amount // 10, 200)), load, str(amount))


def large_files() -> None:
    header("2 GiB, in MiB/s", "Write", "Read", "Read, local short cut", *COSTS)
    columns, size = ("write", "read", "read-local"), str(LARGE_MIB)
    with scratch() as folder:
        floor = [str(DRIVER), "floor", size, "3", str(folder), *[str(corpora.code())] * 2]
        show("Floor: three synced copies; a hash", LARGE_MIB, columns, lambda: steps(run(floor)))
    with local_cluster() as cluster:
        native = partial(cluster.drive, "large", size)
        show("minihdfs, Rust library", LARGE_MIB, columns, native, cluster.pids())
        for name, drive, servers in java_clients(cluster):
            show(name, LARGE_MIB, columns, warm(drive, "large", LARGE_MIB), servers)
    with hadoop.cluster(guarded=True) as apache:
        show(GUARDED, LARGE_MIB, columns, warm(apache.drive, "large", LARGE_MIB), apache.servers)


def small_files() -> None:
    def measure(name: str, drive: Drive, servers: Sequence[int], files: int, calls: int) -> None:
        def load() -> Steps:
            seconds = warm(drive, "metadata", calls)()
            small = warm(drive, "small", files)()
            return seconds | {step: small[step] * calls / files for step in small}

        show(name, calls, ("write", "read", *METADATA), load, servers)

    header("Each second, 64 at a time", "Write 4 KB", "Read 4 KB", *METADATA, *COSTS)
    with local_cluster() as cluster:

        def native(*words: str) -> Steps:
            return cluster.drive(*words[-2:])

        measure("minihdfs, Rust library", native, cluster.pids(), FILES, FILES)
        for name, drive, servers in java_clients(cluster):
            measure(name, drive, servers, FEW_FILES, FEW_FILES if "WebHDFS" in name else FILES)
    with seaweedfs.filer() as (filer, servers):
        # Just after its start, the filer fails some concurrent writes with status 500.
        wait_until(lambda: run([DRIVER, "filer", str(FEW_FILES), filer]))
        load = partial(run, [DRIVER, "filer", str(FILES), filer])
        name = f"SeaweedFS {seaweedfs.VERSION}, no syncs"
        show(name, FILES, ("write", "read", *METADATA), lambda: steps(load()), servers)


def patterns() -> None:
    columns, count = ("random", "append", "hflush", "hsync", "deep"), 500
    titles = ("Read 4 KB at random", "Append and close", "hflush", "hsync", "stat, 500 deep")
    header("Each second, one at a time", *titles, *COSTS)
    with local_cluster() as cluster:
        native = partial(cluster.drive, "patterns", str(count))
        show("minihdfs, Rust library", count, columns, native, cluster.pids())
        for name, drive, servers in java_clients(cluster):
            show(name, count, columns, warm(drive, "patterns", count), servers)


def links() -> None:
    titles = ("Write MiB/s", "Read MiB/s", "4 KB writes/s", "4 KB reads/s", "`ls` ms", "Job ms")
    header("Round trip, with packets of 1,500 bytes", *titles)
    for round_trip in (0, 1, 20):
        with distant_cluster(round_trip) as cluster:
            large, small = cluster.drive("large", "256"), cluster.drive("small", str(FEW_FILES))
            rates = [256 / large[step] for step in ("write", "read")]
            rates += [FEW_FILES / small[step] for step in ("write", "read")]
            cluster.hdfs("put", corpora.english(1), "/in")
            commands = (["ls", "/"], ["run", "wordcount", "/in", "/out"])
            waits = [1000 * timed(partial(cluster.hdfs, *words)).wall for words in commands]
            row(f"{round_trip} ms", *map(figure, rates + waits))


def crowd() -> None:
    files = 5000
    header("Clients", "All connected, ms", "Files of 4 KB written and read back each second")
    with local_cluster() as cluster:
        for clients in (50, 500):
            seconds = cluster.drive("crowd", str(clients), str(files))
            row(str(clients), figure(1000 * seconds["connect"]), figure(files / seconds["work"]))


def repair() -> None:
    """From the moment that the NameNode stops waiting for the node."""
    grace = 4
    config = f'[namenode]\nurgent_repair_after = "{grace}s"\nrepair_after = "{grace}s"\n'
    header("One of four DataNodes is killed", "Replicas lost", "Seconds", "MiB/s", "Replicas/s")
    for name, size, block in (("1 GiB", 1024, "64m"), ("Blocks of 4 KiB", 32, "4k")):
        with local_cluster(datanodes=4, config=config) as cluster:
            source = corpora.code() if size == 1024 else corpora.english(size)
            cluster.hdfs("put", f"-Ddfs.blocksize={block}", source, "/in")
            victim = json.loads(cluster.hdfs("admin", "report", "--json"))["nodes"][0]
            os.sync()
            os.kill(victim["pid"], signal.SIGKILL)
            time.sleep(grace)
            started = time.perf_counter()
            wait_until(partial(is_healthy, cluster))
            seconds = time.perf_counter() - started
            amounts = (victim["disks"][0]["used"] / MIB, victim["replicas"])
            row(name, f"{amounts[1]:,}", figure(seconds), *(figure(it / seconds) for it in amounts))


def is_healthy(cluster: Cluster) -> bool:
    return bool(json.loads(cluster.hdfs("fsck", "--json"))["under_replicated"] == 0)


def scale(nodes: int = 1000, small: int = 2_000_000, large: int = 18_000) -> None:
    with scratch() as folder:
        cluster = Cluster(folder / "admin")
        cluster.hdfs("admin", "init", "127.0.0.1:19020", folder / "namenode")
        found = cluster.drive("scale", *map(str, (nodes, small, large)), HDFS, folder / "namenode")
    header(
        f"{nodes:,} nodes, {small:,} small files, {small + 1000 * large:,} blocks",
        "",
        "Longest call",
    )
    row("Idle, of one core", f"{found['idle-share']:.0%}", "")
    row("Small files made each second", figure(small / found["fill-small"]), "")
    row("Blocks of large files added each second", figure(1000 * large / found["fill-large"]), "")
    sizes = f"{found['bytes-per-file']:.0f}; {found['bytes-per-block']:.0f} bytes"
    row("Memory for a small file; for a further block", sizes, "")
    row("Memory in all, after a restart", f"{found['bytes-restarted'] / MIB:,.0f} MiB", "")
    row("Restart", f"{figure(found['restart'])} s", "")
    for step, name in {
        "reports": "Then all block reports",
        "job": f"A job of {100 * 1000:,} maps and 100 reducers ({found['job-ideal']:.0f} s at best)",
        "checkpoint": "A checkpoint and its download",
        "delete": f"Deleting a folder of {small // 2:,} files",
    }.items():
        row(name, f"{figure(found[step])} s", f"{1000 * found[f'longest-call-{step}']:,.0f} ms")
