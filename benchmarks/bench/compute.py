"""Jobs in unusual shapes and sizes, on minihdfs alone."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from . import corpora, digests, engines, works
from .measure import peak_memory, scratch, timed
from .ours import local_cluster, own_wordcount
from .race import race
from .report import figure, header, row

FILES = 20_000
JOBS = 100


def shapes() -> None:
    header("WordCount", "Wall s", "CPU s", "Peak MiB", "Times the first")
    program = own_wordcount()
    with local_cluster() as cluster, scratch() as folder:

        def compare(**ways: str) -> None:
            entrants = {
                name: engines.job(cluster, *f"{words} /out".split()) for name, words in ways.items()
            }
            results = race(entrants)
            first = next(iter(results.values())).cost.wall
            for name, it in results.items():
                figures = (it.cost.wall, it.cost.cpu, it.peak_mib, it.cost.wall / first)
                row(name, *map(figure, figures))

        cluster.hdfs("put", corpora.english(512), "/in")
        ways = {
            "512 MiB of English": "wordcount --reducers 2 /in",
            "Built in a crate of its own": f"{program} --reducers 2 /in",
            "With 100 reducers": "wordcount --reducers 100 /in",
            "With 1,000 reducers": "wordcount --reducers 1000 /in",
        }
        compare(**ways)

        (folder / "many").mkdir()
        with corpora.english(512).open("rb") as source, (folder / "one").open("wb") as one:
            for number in range(FILES):
                piece = source.read(5000) + source.readline()
                (folder / "many" / str(number)).write_bytes(piece)
                one.write(piece)
        cluster.hdfs("put", folder / "one", folder / "many", "/")
        ways = {
            "100 MB in one file": "wordcount --reducers 2 /one",
            f"In {FILES:,} files": "wordcount --reducers 2 /many",
        }
        compare(**ways)

        cluster.hdfs("put", corpora.english(1), "/tiny")
        first = 0.0
        for name, at_once in (("one after another", 1), ("all at once", JOBS)):

            def count(number: int, at_once: int = at_once) -> None:
                cluster.hdfs("run", "wordcount", "/tiny", f"/outs/{at_once}-{number}")

            with ThreadPoolExecutor(at_once) as pool, peak_memory(cluster.pids(), 0.5) as peak:
                cost = timed(lambda: list(pool.map(count, range(JOBS))))
            first = first or cost.wall
            figures = (cost.wall, cost.cpu, peak.total, cost.wall / first)
            row(f"{JOBS} jobs of 1 MiB, {name}", *map(figure, figures))
        checksums = cluster.hdfs("checksum", "/outs/*/part-*").splitlines()
        if len(checksums) != 2 * JOBS or len({line.split()[0] for line in checksums}) != 1:
            raise RuntimeError("the jobs' results differ")


def ten_times() -> None:
    """Each input is stored once, and named ten times."""
    header("Job", "Wall s", "Ten times the input", "Ratio", "Largest process, MiB")
    jobs = {
        "WordCount, 1 GiB of C": ("wordcount", corpora.code()),
        "WordCount, 256 MiB of URLs": ("wordcount", corpora.urls()),
        "Secondary sort, 90% under one key": ("secondarysort", corpora.pairs(skew=0.9)),
        "terasort, 1 GB": ("terasort", corpora.rows()),
    }
    budget = [f"-Dmapreduce.{kind}.memory.mb=256" for kind in ("map", "reduce")]
    for name, (job, source) in jobs.items():
        with local_cluster() as cluster:
            cluster.hdfs("put", "-Ddfs.replication=1", source, "/in")
            walls, peaks, records = [], [], []
            for times in (1, 10):
                words = [job, "--json", *budget, "-Ddfs.replication=1", "--reducers", "auto"]
                status: list[str] = []
                with peak_memory(cluster.pids(), every=0.2) as peak:
                    work = partial(cluster.hdfs, "run", *words, *["/in"] * times, "/out")
                    walls.append(timed(lambda: status.append(work())).wall)  # noqa: B023
                peaks.append(peak.largest)
                records.append(json.loads(status[0])["counters"]["MAP_OUTPUT_RECORDS"])
                cluster.hdfs("rm", "-r", "-skipTrash", "/out")
            if records[1] != 10 * records[0]:
                raise RuntimeError(f"{name}: {records} records")
            row(name, *map(figure, [*walls, walls[1] / walls[0]]), "; ".join(map(figure, peaks)))


def streaming_sort() -> None:
    header("Sort 1 GB of lines", "Wall s", "CPU s", "Peak MiB")
    with local_cluster() as cluster:
        cluster.hdfs("put", corpora.rows(), "/in")
        words = "streaming -Ddfs.replication=1 -input /in -output /out -mapper cat -reducer cat"
        entrants = {
            "Streaming with `cat` and `cat`, one replica": engines.job(cluster, *words.split()),
            "GNU sort": engines.gnu(works.TERASORT.on(corpora.rows())),
        }
        # Streaming appends a tab to a line that has none.
        for name, it in race(
            entrants, partial(digests.piped, command="cat \"$@\" | tr -d '\t'")
        ).items():
            row(name, *map(figure, (it.cost.wall, it.cost.cpu, it.peak_mib)))
