"""Running and timing."""

import os
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
WORK = Path(os.environ["BENCH_DIR"]).resolve()
DRIVER = ROOT / "target/release/driver"
MIB = 1 << 20

Words = Sequence[str | Path]
# The figures that a driver has printed, by name.
Steps = dict[str, float]


def run(words: Words, env: dict[str, str] | None = None, cwd: Path | None = None) -> str:
    done = subprocess.run(
        words, env=os.environ | (env or {}), cwd=cwd, capture_output=True, check=False
    )
    if done.returncode != 0:
        raise RuntimeError(f"{words} failed: {done.stderr.decode()[-3000:]}")
    return done.stdout.decode()


@contextmanager
def server(words: Words, env: dict[str, str] | None = None) -> Iterator[int]:
    """Its output is shown only if it exits by itself."""
    with (
        tempfile.TemporaryFile(dir=WORK) as log,
        subprocess.Popen(words, env=os.environ | (env or {}), stdout=log, stderr=log) as child,
    ):
        try:
            yield child.pid
        finally:
            if child.poll() is not None:
                log.seek(0)
                raise RuntimeError(
                    f"{words[0]} exited: {log.read()[-3000:].decode(errors='replace')}"
                )
            child.kill()


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        yield Path(folder)


def wait_until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(RuntimeError, OSError):
            if holds():
                return
        time.sleep(0.2)
    raise TimeoutError


@dataclass
class Cost:
    wall: float
    cpu: float


def busy_seconds() -> float:
    """Of the whole machine, so that servers, tasks and the kernel's disk work all count."""
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq


def timed(work: Callable[[], object]) -> Cost:
    os.sync()
    cpu, started = busy_seconds(), time.perf_counter()
    work()
    return Cost(time.perf_counter() - started, busy_seconds() - cpu)


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(statistics.median(c.wall for c in costs), statistics.median(c.cpu for c in costs))


@dataclass
class Peak:
    """Resident MiB: of all processes together, and of the largest."""

    total: float = 0
    largest: float = 0


@contextmanager
def peak_memory(servers: Sequence[int] = (), every: float = 0.05) -> Iterator[Peak]:
    """Watches `servers`, the children that are started meanwhile, and all their descendants."""
    peak, done, earlier = Peak(), threading.Event(), set(psutil.Process().children())

    def sample() -> None:
        while not done.wait(every):
            sizes = []
            for root in {
                *map(psutil.Process, servers),
                *set(psutil.Process().children()) - earlier,
            }:
                with suppress(psutil.Error):
                    for process in [root, *root.children(recursive=True)]:
                        with suppress(psutil.Error):
                            sizes.append(process.memory_info().rss / MIB)
            peak.total, peak.largest = max(peak.total, sum(sizes)), max([peak.largest, *sizes])

    watcher = threading.Thread(target=sample)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def steps(output: str) -> Steps:
    return {name: float(figure) for name, figure in map(str.split, output.splitlines())}
