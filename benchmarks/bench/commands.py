"""The command line, on one file, on many, and on ten times as many."""

import statistics
import time
from functools import partial
from pathlib import Path

import psutil

from . import corpora, hadoop
from .measure import MIB, median, run, scratch, timed
from .ours import HDFS, Cluster, local_cluster
from .report import figure, header, row

# Each leaves what the next one needs.
ON_TREES = (
    "put tree /tree",
    "get /tree got",
    "cp /tree /copy",
    "cat /tree/*/*",
    "checksum /tree/*/*",
    "ls -R /tree",
    "find /tree -name 1*",
    "du /tree",
    "fsck /tree",
    "chmod -R 750 /tree",
    "setrep -w 2 /copy",
    "mv /copy /moved",
    "rm -r -skipTrash /moved /tree",
)
ON_A_FILE = (
    "put file /file",
    "get /file got",
    "cp /file /copy",
    "appendToFile file /copy",
    "cat /file",
    "text /file",
    "checksum /file",
    "tail /file",
    "truncate 1000 /copy",
    "rm -skipTrash /file /copy",
)


def make_tree(top: Path, files: int) -> None:
    for number in range(files):
        path = top / f"{number // 100}/{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(number.to_bytes(4) * 1000)


def time_all(cluster: Cluster, commands: tuple[str, ...], folder: Path, source: str) -> list[float]:
    def execute(command: str) -> None:
        quietly = ["sh", "-c", 'exec "$@" >/dev/null', "sh", str(HDFS), *command.split()]
        run(quietly, cluster.env, cwd=folder)

    walls = [timed(partial(execute, command)).wall for command in commands]
    run(["diff", "--recursive", source, "got"], cwd=folder)
    return walls


def tabulate(commands: tuple[str, ...], columns: list[list[float]]) -> None:
    for command, walls in zip(commands, zip(*columns, strict=True), strict=True):
        row(f"`{command}`", *(figure(1000 * wall) for wall in walls), f"{walls[2] / walls[1]:.1f}")


def commands() -> None:
    with local_cluster() as cluster:
        columns = []
        for count in (1, 2000, 20_000):
            with scratch() as folder:
                make_tree(folder / "tree", count)
                columns.append(time_all(cluster, ON_TREES, folder, "tree"))
        header("Milliseconds, with files of 4 KB", "One", "2,000", "20,000", "Ratio")
        tabulate(ON_TREES, columns)

        columns = []
        for size in (4096, 100 * MIB, 1000 * MIB):
            with scratch() as folder:
                run(["sh", "-c", f"head -c {size} {corpora.code()} >file"], cwd=folder)
                columns.append(time_all(cluster, ON_A_FILE, folder, "file"))
        header("Milliseconds, with one file", "4 KiB", "100 MiB", "1,000 MiB", "Ratio")
        tabulate(ON_A_FILE, columns)


def importing() -> None:
    header("Seconds", "`import` from HDFS", "`put` from the disk", "Hadoop's `put` into HDFS")
    with hadoop.cluster() as apache, local_cluster(prefix=apache.prefix) as ours, scratch() as top:
        make_tree(top / "tree", 2000)
        for name, source in {"1 GiB": corpora.code(), "2,000 files of 4 KB": top / "tree"}.items():
            path = f"/{source.name}"
            theirs = timed(partial(apache.shell, "-put", "-t", "16", source, path))
            imported = timed(partial(ours.hdfs, "import", f"hdfs://127.0.0.1:8020{path}"))
            put = timed(partial(ours.hdfs, "put", source, f"{path}-put"))
            ours.hdfs("get", path, top / f"got-{source.name}")
            run(["diff", "--recursive", source, top / f"got-{source.name}"])
            row(name, *(figure(cost.wall) for cost in (imported, put, theirs)))


def servers() -> None:
    header("A NameNode and three DataNodes", "")
    starts = []
    for _ in range(3):
        with scratch() as home:
            starts.append(timed(partial(Cluster(home).hdfs, "cluster", "start")))
            Cluster(home).hdfs("cluster", "stop")
    row("`hdfs cluster start`, the first time", f"{median(starts).wall * 1000:.0f} ms")
    with local_cluster() as cluster:
        walls = [timed(partial(cluster.hdfs, "ls", "/")).wall for _ in range(50)]
        row("`hdfs ls /`", f"{statistics.median(walls) * 1000:.1f} ms")
        nodes = [psutil.Process(pid) for pid in cluster.pids()]

        def show_idle(when: str) -> None:
            time.sleep(3)
            before = sum(sum(node.cpu_times()[:2]) for node in nodes)
            time.sleep(10)
            percent = 10 * (sum(sum(node.cpu_times()[:2]) for node in nodes) - before)
            namenode, *datanodes = (node.memory_info().rss / MIB for node in nodes)
            sizes = f"{namenode:.0f}; {max(datanodes):.0f} MiB"
            row(f"Idle {when}: of one core; NameNode; DataNode", f"{percent:.1f}%; {sizes}")

        show_idle("after the start")
        cluster.hdfs("put", corpora.english(512), "/in")
        cluster.hdfs("run", "wordcount", "/in", "/out")
        show_idle("after a job")
