"""SeaweedFS, from conda-forge."""

import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .measure import WORK, run, scratch, server, wait_until

VERSION = "4.18"


@contextmanager
def filer() -> Iterator[tuple[str, list[int]]]:
    """A master, three volume servers, and a filer for three copies: its address, and their ids."""
    weed = WORK / "seaweedfs/bin/weed"
    if not weed.exists():
        package = ["-c", "conda-forge", f"seaweedfs={VERSION}"]
        run(["micromamba", "create", "-y", "-p", WORK / "seaweedfs", *package])
    with scratch() as folder, ExitStack() as servers:
        pids = []

        def start(kind: str, port: int, folder_flag: str, *options: str) -> None:
            (folder / str(port)).mkdir()
            place = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-port={port}"]
            data = f"{folder_flag}={folder / str(port)}"
            words = [str(weed), f"-logdir={folder}", kind, *place, data, *options]
            pids.append(servers.enter_context(server(words)))

        master = "-master=127.0.0.1:19333"
        start("master", 19333, "-mdir", "-peers=none", "-telemetry=false", "-volumeSizeLimitMB=256")
        for port in (19340, 19341, 19342):
            start("volume", port, "-dir", master, "-max=30")
        socket = f"-localSocket={folder / 'filer.sock'}"
        start("filer", 19888, "-defaultStoreDir", master, socket, "-defaultReplicaPlacement=002")
        probe = urllib.request.Request("http://127.0.0.1:19888/probe", b"x" * 4000, method="PUT")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        wait_until(lambda: direct.open(probe, timeout=30).status == 201)
        yield "127.0.0.1:19888", pids
