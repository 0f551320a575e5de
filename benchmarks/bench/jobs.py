"""The comparison of jobs with every peer."""

import platform
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import psutil
from matplotlib import pyplot

from . import engines, hadoop
from .measure import DRIVER, MIB, run, scratch, timed
from .ours import local_cluster
from .race import ROUNDS, Result, race
from .report import PAGE, figure, header, row, say
from .works import SCRIPTS, START_UP, STREAMING, WORKS, Work

OURS = "minihdfs"
YARN = "Hadoop, YARN"
PEERS = ("DuckDB", "GNU tools", "Spark", "Hadoop, local", YARN)

Results = dict[str, dict[str, Result]]


def floor(work: Work, output_bytes: int) -> float:
    """Hashing the input and syncing the output. For Streaming, the scripts with no engine."""
    with scratch() as folder:
        if work.ours == STREAMING.ours:
            return scripts_alone(work.inputs[0], folder)
        mib, files = str(output_bytes // MIB + 1), engines.files_of(work.inputs)
        return timed(partial(run, [DRIVER, "floor", mib, str(work.replicas), folder, *files])).wall


def scripts_alone(source: Path, folder: Path) -> float:
    """Each script has half of its input on each core. Sorting between them is not timed."""

    def shell(command: str) -> None:
        run(["bash", "-c", command], {"LC_ALL": "C"}, cwd=folder)

    def halves(script: Path) -> float:
        shell("split --number=l/2 input")
        return timed(partial(shell, f"{script} <xaa >a & {script} <xab >b && wait $!")).wall

    (folder / "input").symlink_to(source)
    mapping = halves(SCRIPTS[0])
    shell("rm input; sort -S 2G a b >input")
    return mapping + halves(SCRIPTS[1])


def compare() -> None:
    results: Results = {}
    floors = {}
    with (
        local_cluster() as ours,
        hadoop.local_runner() as local,
        hadoop.cluster(with_yarn=True) as yarn,
    ):
        # The first job would pay for the servers' cold JVMs.
        race({"": engines.hadoop_on_yarn(yarn, WORKS[START_UP]())})
        for name, define in WORKS.items():
            work = define()
            ways = [(work.duckdb, engines.duckdb), (work.shell, engines.gnu)]
            ways += [(work.spark, engines.spark)]
            entrants = {OURS: engines.minihdfs(ours, work)}
            entrants |= {
                peer: way(work) for peer, (form, way) in zip(PEERS, ways, strict=False) if form
            }
            entrants["Hadoop, local"] = engines.hadoop_locally(local, work)
            entrants[YARN] = engines.hadoop_on_yarn(yarn, work)
            results[name] = race(entrants, work.digest, 15 if name == START_UP else ROUNDS)
            floors[name] = floor(work, results[name][OURS].output_bytes)
            ours.hdfs("rm", "-r", "-skipTrash", *engines.stored(work))
            print(
                name, {peer: figure(it.cost.wall) for peer, it in results[name].items()}, flush=True
            )
        # A larger job starts a JVM for each task, which the tiny one is spared.
        ordinary = replace(WORKS[START_UP](), may_skip_containers=False)
        start_ups = results[START_UP] | race({YARN: engines.hadoop_on_yarn(yarn, ordinary)})
    tabulate(results, floors, start_ups)
    draw(results)


def tabulate(results: Results, floors: dict[str, float], start_ups: dict[str, Result]) -> None:
    def cells(name: str, show: Callable[[str, Result], str]) -> list[str]:
        found = results[name]
        return [show(peer, found[peer]) if peer in found else "" for peer in (OURS, *PEERS)]

    def against_ours(name: str, seconds: Callable[[str, Result], float]) -> list[str]:
        ours = seconds(OURS, results[name][OURS])

        def show(peer: str, result: Result) -> str:
            theirs = seconds(peer, result)
            ratio = f"{theirs / ours:.{1 if theirs < 10 * ours else 0}f}x"
            ratio = ratio if theirs >= ours else f"**{ratio}, we lose**"
            return figure(theirs) + ("" if peer == OURS else f" ({ratio})")

        return cells(name, show)

    def steady(peer: str, result: Result) -> float:
        start_up = start_ups.get(peer)
        return result.cost.wall - (start_up.cost.wall if start_up else 0)

    say()
    say(setting())
    header("Wall seconds (times ours)", "Floor", OURS, *PEERS)
    for name in results:
        row(name, figure(floors[name]), *against_ours(name, lambda _, result: result.cost.wall))
    header("The same, less each engine's start-up", OURS, *PEERS)
    for name in results:
        if name != START_UP:
            row(name, *against_ours(name, steady))
    say()
    say(
        f"YARN's start-up here is that of a job with containers: {start_ups[YARN].cost.wall:.1f} s."
    )
    header("CPU seconds; peak MiB", OURS, *PEERS)
    for name in results:
        row(name, *cells(name, lambda _, it: f"{figure(it.cost.cpu)}; {it.peak_mib:,.0f}"))


def setting() -> str:
    model = run(["sed", "-n", "s/^model name.*: //p;T;q", "/proc/cpuinfo"]).strip()
    memory = psutil.virtual_memory().total / 2**30
    java, sort = run(["java", "--version"]).split()[1], run(["sort", "--version"]).split()[3]
    return (
        f"{psutil.cpu_count()} cores of {model}, {memory:.0f} GiB, Linux {platform.release()}. "
        f"DuckDB {version('duckdb')}, coreutils {sort}, Spark {version('pyspark')}, "
        f"Java {java}, Hadoop {hadoop.VERSION}."
    )


def draw(results: Results) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10})
    chart, axes = pyplot.subplots(figsize=(9, 5), layout="constrained")
    for peer, marker in zip(PEERS, "osD^v", strict=True):
        names = [name for name in results if peer in results[name]]
        ratios = [results[it][peer].cost.wall / results[it][OURS].cost.wall for it in names]
        axes.scatter(ratios, [list(results).index(it) for it in names], marker=marker, label=peer)
    axes.axvline(1, color="black", label=OURS)
    axes.set_xscale("log")
    ticks = [0.5, 1, 2, 5, 10, 20, 50, 100]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.set_yticks(range(len(results)), list(results))
    axes.invert_yaxis()
    axes.set_xlabel("Wall time, as a multiple of minihdfs's")
    axes.grid(alpha=0.3)
    chart.legend(loc="outside upper center", ncols=6, frameon=False)
    chart.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None, "Creator": None})
