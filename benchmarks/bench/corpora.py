"""The inputs. They are made once, the texts from Debian's packages."""

import gzip
import random
import tarfile
from collections.abc import Callable
from pathlib import Path

from .measure import MIB, WORK, run, scratch


def cached(name: str, make: Callable[[], bytes]) -> Path:
    path = WORK / "corpora" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_bytes(make())
        draft.rename(path)
    return path


def whole_lines(text: bytes, limit: int) -> bytes:
    return text[: text.rfind(b"\n", 0, limit) + 1]


def unpack(package: str, folder: Path) -> None:
    run(["apt-get", "download", package], cwd=folder)
    run(["dpkg-deb", "--extract", next(folder.glob("*.deb")), folder])


def english() -> Path:
    """The GNU Collaborative International Dictionary of English, repeated."""

    def make() -> bytes:
        with scratch() as folder:
            unpack("dict-gcide", folder)
            raw = gzip.decompress((folder / "usr/share/dictd/gcide.dict.dz").read_bytes())
        return whole_lines((raw.decode(errors="ignore").encode() + b"\n") * 14, 512 * MIB)

    return cached("english", make)


def tiny() -> Path:
    return cached("tiny", lambda: whole_lines(english().read_bytes(), MIB))


def code() -> Path:
    """The C files of Linux 6.1, in the order of their paths."""

    def make() -> bytes:
        sources = {}
        with scratch() as folder:
            unpack("linux-source-6.1", folder)
            with tarfile.open(folder / "usr/src/linux-source-6.1.tar.xz", "r|xz") as archive:
                for member in archive:
                    is_source = member.isfile() and member.name.endswith((".c", ".h"))
                    if is_source and (file := archive.extractfile(member)):
                        sources[member.name] = file.read()
        return whole_lines(b"".join(sources[name] for name in sorted(sources)), 1024 * MIB)

    return cached("code", make)


def rows(count: int) -> Path:
    """Lines of 100 bytes, each starting with a random key of 10 printable characters."""

    def make() -> bytes:
        printable = bytes(32 + byte % 95 for byte in range(256))
        source, keys = random.Random(42), b""
        while len(keys) < 10 * count:
            # Bytes from 190 up are dropped, so that every character is equally likely.
            keys += source.randbytes(16 * MIB).translate(printable, bytes(range(190, 256)))
        fillers = [bytes([ord("A") + letter]) * 53 for letter in range(26)]
        return b"".join(
            b"%b  %032X  %b\n" % (keys[10 * row : 10 * row + 10], row, fillers[row % 26])
            for row in range(count)
        )

    return cached(f"rows-{count}", make)
