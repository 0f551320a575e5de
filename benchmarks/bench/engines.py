"""Each engine's way to run a work, and to hand over the result."""

import sys
from collections.abc import Sequence
from pathlib import Path

from . import digests, spark_job
from .hadoop import Hadoop
from .measure import MIB, run
from .ours import Cluster
from .race import Entrant
from .works import Work

REDUCERS = 2


def files_of(inputs: Sequence[Path]) -> list[Path]:
    return [file for path in inputs for file in (path.iterdir() if path.is_dir() else [path])]


def size_of(inputs: Sequence[Path]) -> int:
    return sum(file.stat().st_size for file in files_of(inputs))


def stored(work: Work) -> list[str]:
    return [f"/{path.name}" for path in work.inputs]


def sync(output: Path) -> None:
    run(["sync", "--data", *digests.parts(output)])


def job(cluster: Cluster, *words: str | Path) -> Entrant:
    """`hdfs run WORDS`, which must write /out."""

    def collect(output: Path | None) -> None:
        if output:
            cluster.hdfs("get", "/out", output)
        cluster.hdfs("rm", "-r", "-skipTrash", "/out")

    return Entrant(lambda _: cluster.hdfs("run", *words), collect, cluster.pids())


def minihdfs(cluster: Cluster, work: Work) -> Entrant:
    cluster.hdfs("put", "-f", *work.inputs, "/")
    name, *words = work.ours.format(*stored(work), out="/out").split()
    settings = [f"-Dmapreduce.job.reduces={REDUCERS}", f"-Ddfs.replication={work.replicas}"]
    return job(cluster, name, *settings, *words)


def duckdb(work: Work) -> Entrant:
    query = work.duckdb.format(*(path / "*" if path.is_dir() else path for path in work.inputs))

    def execute(output: Path) -> None:
        copy = f"COPY ({query}) TO '{output}' (header false, delimiter '\t', quote '')"
        run([sys.executable, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1])", copy])
        sync(output)

    return Entrant(execute)


def spark(work: Work) -> Entrant:
    def execute(output: Path) -> None:
        words = [sys.executable, spark_job.__file__, work.spark.format(*work.inputs), str(output)]
        local = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_DIRS": str(output.parent)}
        run(words, local, cwd=output.parent)
        sync(output)

    return Entrant(execute, is_slow=True)


def gnu(work: Work) -> Entrant:
    def execute(output: Path) -> None:
        run(["bash", "-c", f"{work.shell.format(*work.inputs)} > {output}"], {"LC_ALL": "C"})
        sync(output)

    return Entrant(execute)


def submit(hadoop: Hadoop, work: Work, inputs: Sequence[str | Path], output: str | Path) -> None:
    """With a map for each core, since each map costs a JVM. A tiny job runs in its master."""
    size = size_of(work.inputs)
    is_tiny = size <= MIB and work.may_skip_containers
    settings = {
        "mapreduce.job.reduces": REDUCERS,
        "mapreduce.input.fileinputformat.split.minsize": max(size // 2 + 1, MIB),
        "mapreduce.job.ubertask.enable": is_tiny,
        "dfs.replication": work.replicas,
    }
    if is_tiny:
        settings |= {"mapreduce.job.reduces": 1, "mapreduce.task.io.sort.mb": 16}
    program, rest = work.hadoop
    options = [f"-D{name}={value}" for name, value in settings.items()]
    hadoop.java(*program.split(), *options, *rest.format(*inputs, out=output).split(), heap="6g")


def hadoop_locally(hadoop: Hadoop, work: Work) -> Entrant:
    def execute(output: Path) -> None:
        submit(hadoop, work, work.inputs, output)
        sync(output)

    return Entrant(execute, is_slow=True)


def hadoop_on_yarn(hadoop: Hadoop, work: Work) -> Entrant:
    hadoop.shell("-put", *work.inputs, "/")

    def collect(output: Path | None) -> None:
        if output:
            hadoop.shell("-get", "/out", output)
        hadoop.shell("-rm", "-r", "-skipTrash", "/out", *stored(work))

    return Entrant(
        lambda _: submit(hadoop, work, stored(work), "/out"), collect, hadoop.servers, is_slow=True
    )
