"""Jobs, and the commands around them."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import psutil

from . import corpora, peers
from .measure import MIB, Cost, header, median, peak_memory, row, run, scratch, timed
from .ours import Cluster, local_cluster, own_wordcount

ROUNDS = 3
SORT_ROWS = 10_000_000
FILES = 20_000
COLUMNS = ("Work", "Engine", "Wall s", "CPU s", "Peak MiB", "Times ours")


@dataclass
class Entrant:
    name: str
    # Writes the given path, which does not exist.
    work: Callable[[Path], object]
    # Puts the result at that path, if `work` has left it elsewhere.
    collect: Callable[[Path], object] = lambda _: None
    servers: Sequence[int] = ()
    # One that takes minutes is timed in its first run alone.
    is_slow: bool = False
    costs: list[Cost] = field(default_factory=list)


def job(cluster: Cluster, name: str, *words: str | Path) -> Entrant:
    """`hdfs run WORDS`, which must write /out."""

    def collect(output: Path) -> None:
        cluster.hdfs("get", "/out", output)
        cluster.hdfs("rm", "-r", "-skipTrash", "/out")

    return Entrant(name, lambda _: cluster.hdfs("run", *words), collect, cluster.pids())


def parts(output: Path) -> list[Path]:
    return sorted(output.glob("part-*")) if output.is_dir() else [output]


def sorted_digest(output: Path) -> str:
    """Of a file's lines, or of a folder's sorted parts merged by key."""
    merge = "LC_ALL=C sort --merge --stable -t '\t' -k1,1 \"$@\" | cksum"
    return run(["sh", "-c", merge, "sh", *parts(output)])


def digest_without_tabs(output: Path) -> str:
    """Streaming appends a tab to a line that has none."""
    return run(["sh", "-c", "cat \"$@\" | tr -d '\t' | cksum", "sh", *parts(output)])


def size(output: Path) -> int:
    return sum(part.stat().st_size for part in parts(output))


def race(
    work: str, entrants: list[Entrant], digest: Callable[[Path], object] = sorted_digest
) -> None:
    """The first round measures memory and compares results. The others are timed, in turn."""
    digests, peaks = set(), []
    for number in range(1 + ROUNDS):
        for entrant in entrants:
            if number > 0 and entrant.is_slow:
                continue
            with scratch() as folder:
                output = folder / "out"
                if number == 0:
                    with peak_memory(entrant.servers) as peak:
                        cost = timed(partial(entrant.work, output))
                    peaks.append(peak.total)
                else:
                    cost = timed(partial(entrant.work, output))
                if number > 0 or entrant.is_slow:
                    entrant.costs.append(cost)
                entrant.collect(output)
                if number in (0, ROUNDS):
                    digests.add(digest(output))
    if len(digests) != 1:
        raise RuntimeError(f"{work}: the results differ")
    for entrant, memory in zip(entrants, peaks, strict=True):
        cost = median(entrant.costs)
        ratio = cost.wall / median(entrants[0].costs).wall
        row(
            work,
            entrant.name,
            f"{cost.wall:.3f}",
            f"{cost.cpu:.2f}",
            f"{memory:.0f}",
            f"{ratio:.2f}",
        )


def wordcount() -> None:
    header(*COLUMNS)
    inputs = {
        "1 MiB of English": corpora.tiny(),
        "512 MiB of English": corpora.english(),
        "1 GiB of C": corpora.code(),
    }
    with local_cluster() as cluster:
        for work, source in inputs.items():
            cluster.hdfs("put", "-f", source, "/in")
            hadoop = partial(peers.hadoop_wordcount, peers.hadoop_class_path(), source)
            entrants = [
                job(cluster, "minihdfs", "wordcount", "--reducers", "2", "/in", "/out"),
                Entrant("DuckDB", partial(peers.duckdb, peers.DUCKDB_WORDCOUNT, source)),
                Entrant("Hadoop, local runner", hadoop, is_slow=True),
            ]
            race(work, entrants)


def own_job() -> None:
    header(*COLUMNS[:-1], "Times bundled")
    program = own_wordcount()
    with local_cluster() as cluster:
        cluster.hdfs("put", corpora.english(), "/in")
        entrants = [
            job(cluster, name, which, "--reducers", "2", "/in", "/out")
            for name, which in (("Bundled", "wordcount"), ("Built outside", str(program)))
        ]
        race("512 MiB of English", entrants)


def sort() -> None:
    header(*COLUMNS)
    text = corpora.rows(SORT_ROWS)
    with local_cluster() as cluster:
        cluster.hdfs("run", "teragen", str(SORT_ROWS), "/rows")
        terasort = job(cluster, "minihdfs, terasort", "terasort", "/rows", "/out")

        def validate(output: Path) -> None:
            cluster.hdfs("run", "teravalidate", "/out", "/report")
            cluster.hdfs("rm", "-r", "-skipTrash", "/report")
            terasort.collect(output)

        def check_order(output: Path) -> None:
            run(["sort", "--check", "--stable", "-t\t", "-k1.1,1.10", output], {"LC_ALL": "C"})

        # Their rows differ, so each result is checked for order and only the sizes are compared.
        duckdb = Entrant("DuckDB", partial(peers.duckdb, peers.DUCKDB_SORT, text), check_order)
        race("1 GB by a 10-byte key", [replace(terasort, collect=validate), duckdb], size)

        cluster.hdfs("put", text, "/text")
        options = ["-input", "/text", "-output", "/out", "-mapper", "cat", "-reducer", "cat"]
        entrants = [
            job(cluster, "minihdfs, Streaming with `cat`", "streaming", *options),
            Entrant("GNU sort", partial(peers.gnu_sort, text)),
        ]
        race("1 GB of lines", entrants, digest_without_tabs)


def large_sort() -> None:
    header("terasort, 256 MiB a task, one replica", "Wall s", "CPU s", "Largest process, MiB")
    budget = [f"-Dmapreduce.{kind}.memory.mb=256" for kind in ("map", "reduce")]
    for gb in (1, 10):
        with local_cluster() as cluster:
            cluster.hdfs("run", "teragen", "-Ddfs.replication=1", str(gb * SORT_ROWS), "/rows")
            with peak_memory(cluster.pids()) as peak:
                cost = timed(partial(cluster.hdfs, "run", "terasort", *budget, "/rows", "/out"))
            cluster.hdfs("run", "teravalidate", "/out", "/report")
            row(f"{gb} GB", f"{cost.wall:.1f}", f"{cost.cpu:.1f}", f"{peak.largest:.0f}")


def many_files() -> None:
    header(*COLUMNS[:-1], "Times one file")
    with local_cluster() as cluster, scratch() as folder:
        (folder / "many").mkdir()
        with corpora.english().open("rb") as source, (folder / "one").open("wb") as one:
            for number in range(FILES):
                piece = source.read(5000) + source.readline()
                (folder / "many" / str(number)).write_bytes(piece)
                one.write(piece)
        cluster.hdfs("put", folder / "one", "/one")
        cluster.hdfs("put", folder / "many", "/many")
        entrants = [
            job(cluster, f"minihdfs, {name}", "wordcount", "--reducers", "2", path, "/out")
            for name, path in (("one file", "/one"), (f"{FILES:,} files of 5 KB", "/many"))
        ]
        race("100 MB of English", entrants)


def latency() -> None:
    header("Command", "Median ms")
    starts = []
    for _ in range(ROUNDS):
        with scratch() as home:
            starts.append(timed(partial(Cluster(home).hdfs, "cluster", "start")))
            Cluster(home).hdfs("cluster", "stop")
    row("`hdfs cluster start`, the first time", f"{median(starts).wall * 1000:.0f}")
    with local_cluster() as cluster:
        walls = [timed(partial(cluster.hdfs, "ls", "/")).wall for _ in range(50)]
        row("`hdfs ls /`", f"{statistics.median(walls) * 1000:.1f}")


def memory() -> None:
    header("Process", "Resident MiB")

    def show_idle(when: str) -> None:
        time.sleep(11)
        namenode, *datanodes = (
            psutil.Process(pid).memory_info().rss / MIB for pid in cluster.pids()
        )
        row(f"Idle NameNode; DataNode, {when}", f"{namenode:.0f}; {max(datanodes):.0f}")

    with local_cluster() as cluster:
        show_idle("after start")
        cluster.hdfs("put", corpora.code(), "/in")
        # Half of what a reducer may use in all is its shuffle buffer.
        budget = [
            "-Dmapreduce.reduce.memory.mb=250",
            "-Dmapred.job.shuffle.input.buffer.percent=0.5",
        ]
        for gib in (1, 10):
            with peak_memory(cluster.pids()) as peak:
                words = ["wordcount", "--reducers", "2", *budget, *["/in"] * gib, f"/out{gib}"]
                wall = timed(partial(cluster.hdfs, "run", *words)).wall
            work = f"WordCount of {gib} GiB of C in {wall:.0f} s, 100 MiB budgets"
            row(f"Largest task: {work}", f"{peak.largest:.0f}")
        show_idle("after those jobs")
