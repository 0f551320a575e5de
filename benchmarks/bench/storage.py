"""Files and metadata."""

from collections.abc import Callable
from functools import partial

from . import peers
from .measure import Words, busy_seconds, header, peak_memory, row, run, scratch, steps, wait_until
from .ours import DRIVER, HDFS, Cluster, ethernet_cluster, local_cluster

LARGE_MIB = 2048
FILES = 20_000
# HDFS would need minutes for them all.
HDFS_FILES = 2_000
METADATA = ("create", "stat", "list", "rename", "delete")
HDFS_NAMES = {False: "HDFS as shipped", True: "HDFS with syncs and encryption"}

Steps = dict[str, float]


def show(
    name: str,
    amount: int,
    columns: tuple[str, ...],
    load: Callable[[], Steps],
    servers: list[int] | None = None,
) -> None:
    """Prints `amount` a second for each step of a load."""
    run(["sync"])
    cpu = busy_seconds()
    with peak_memory(servers or [], every=1) as peak:
        seconds = load()
    rates = (f"{amount / seconds[step]:,.0f}" if step in seconds else "" for step in columns)
    row(name, *rates, f"{busy_seconds() - cpu:.0f}", f"{peak.total:.0f}")


def large_files() -> None:
    header("System", "Write MiB/s", "Read MiB/s", "Read, short cut", "CPU s", "Peak MiB")
    columns, size = ("write", "read", "read-local"), str(LARGE_MIB)
    with scratch() as folder:
        floor: Words = [DRIVER, "floor", size, folder]
        show("The disk: three synced copies", LARGE_MIB, columns, lambda: steps(run(floor)))
    with local_cluster() as cluster:
        show("minihdfs", LARGE_MIB, columns, lambda: cluster.drive("large", size), cluster.pids())
    with ethernet_cluster() as cluster:
        show(
            "minihdfs, 1,500-byte packets", LARGE_MIB, columns, lambda: cluster.drive("large", size)
        )
    for guarded, name in HDFS_NAMES.items():
        with peers.apache_hdfs(guarded) as drive:
            show(name, LARGE_MIB, columns, lambda: drive("large", "256", "large", size))


def small_files() -> None:
    columns, count, warm_up = ("write", "read", *METADATA), str(FILES), str(FILES // 5)
    header("System", "Write 4 KB", "Read 4 KB", *METADATA, "CPU s", "Peak MiB")
    with local_cluster() as cluster:

        def ours() -> Steps:
            return cluster.drive("metadata", count) | cluster.drive("small", count)

        show("minihdfs", FILES, columns, ours, cluster.pids())
    for guarded, name in HDFS_NAMES.items():
        with peers.apache_hdfs(guarded) as drive:
            loads = partial(drive, "small", str(HDFS_FILES // 4), "small", str(HDFS_FILES))
            show(f"{name}, {HDFS_FILES:,} files", HDFS_FILES, columns, loads)
            if not guarded:
                show(name, FILES, columns, partial(drive, "metadata", warm_up, "metadata", count))
    with peers.seaweedfs() as filer:
        # Just after its start, the filer fails some concurrent writes with status 500.
        wait_until(lambda: run([DRIVER, "filer", warm_up, filer]))
        show("SeaweedFS", FILES, columns, lambda: steps(run([DRIVER, "filer", count, filer])))


def hadoop_clients() -> None:
    """The same Java client against both."""

    def rounds(name: str, drive: peers.Drive, web: str, servers: list[int]) -> None:
        for way, through in (("hdfs://", ()), ("WebHDFS", ("through", f"webhdfs://{web}/"))):
            load, columns = partial(drive, *through), ("write", "read", *METADATA)
            large = partial(load, "large", "256", "large", str(LARGE_MIB))
            show(f"{name}, {way}, MiB", LARGE_MIB, columns, large, servers)
            small = partial(load, "small", str(HDFS_FILES // 4), "small", str(HDFS_FILES))
            show(f"{name}, {way}, files of 4 KB", HDFS_FILES, columns, small, servers)
            count = HDFS_FILES if through else FILES
            calls = partial(load, "metadata", str(count // 5), "metadata", str(count))
            show(f"{name}, {way}, calls", count, columns, calls, servers)

    header("Each second", "Write", "Read", *METADATA, "CPU s", "Peak MiB")
    with local_cluster() as cluster:
        folder, token = cluster.home / "hadoop", cluster.home / "token"
        cluster.hdfs("hadoop-home", folder)
        cluster.hdfs("admin", "token", "--file", token)
        drive = peers.java_client(folder / "etc/hadoop", {"HADOOP_TOKEN_FILE_LOCATION": str(token)})
        rounds("minihdfs", drive, "minihdfs", cluster.pids())
    with peers.apache_hdfs(guarded=False) as drive:
        rounds("HDFS", drive, peers.HDFS_WEB, [])


def scale() -> None:
    header("With 5 million files", "Seconds, or bytes")
    with scratch() as folder:
        cluster = Cluster(folder / "admin")
        cluster.hdfs("admin", "init", "127.0.0.1:19020", folder / "namenode")
        for name, figure in cluster.drive("scale", "5000000", HDFS, folder / "namenode").items():
            row(name, f"{figure:.3f}")
