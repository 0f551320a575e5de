"""Network namespaces, which need root."""

import fcntl
import os
import struct
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .measure import DRIVER, Words, run, server, wait_until

TUNSETIFF = 0x400454CA
TUN_WITHOUT_HEADERS = 0x1001
FAR, NEAR = "10.0.0.1", "10.0.0.2"


@contextmanager
def host() -> Iterator[list[str]]:
    """One that has only loopback. Yields the words that run a command there."""
    set_up = "ip link set lo up && hostname localhost && exec sleep infinity"
    with server(["unshare", "--net", "--uts", "sh", "-c", set_up]) as holder:
        wait_until(lambda: Path(f"/proc/{holder}/comm").read_text() == "sleep\n")
        yield ["nsenter", f"--target={holder}", "--net", "--uts"]


def plug(inside: Words, address: str) -> int:
    """Gives a host a device for packets of 1,500 bytes, and returns its other side."""
    device, name = os.open("/dev/net/tun", os.O_RDWR), f"bench{os.getpid()}"
    # It is down, and has no address, until it has moved.
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), TUN_WITHOUT_HEADERS))
    run(["ip", "link", "set", name, "netns", str(inside[1]).removeprefix("--target=")])
    run([*inside, "ip", "address", "add", f"{address}/24", "dev", name])
    run([*inside, "ip", "link", "set", name, "mtu", "1500", "txqueuelen", "10000", "up"])
    return device


@contextmanager
def link(round_trip_ms: float) -> Iterator[tuple[Words, Words]]:
    """Two hosts, at `FAR` and `NEAR`."""
    with host() as far, host() as near, ExitStack() as stack:
        ends = [plug(far, FAR), plug(near, NEAR)]
        for source, target in (ends, ends[::-1]):
            stack.callback(os.close, source)
            words: Words = [DRIVER, "delay", f"{round_trip_ms * 500:.0f}"]
            wire = stack.enter_context(subprocess.Popen(words, stdin=source, stdout=target))
            stack.callback(wire.kill)
        yield far, near
