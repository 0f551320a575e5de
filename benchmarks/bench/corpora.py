"""The inputs. They are made once, the texts from Debian's packages."""

import gzip
import random
import tarfile
from collections.abc import Callable
from pathlib import Path

from .measure import MIB, WORK, run, scratch

CUSTOMERS = 500_000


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


def repeated(text: bytes, mib: int) -> bytes:
    return whole_lines(text * (mib * MIB // len(text) + 1), mib * MIB)


def english(mib: int) -> Path:
    """The GNU Collaborative International Dictionary of English, repeated."""

    def fetch() -> bytes:
        with scratch() as folder:
            unpack("dict-gcide", folder)
            raw = gzip.decompress((folder / "usr/share/dictd/gcide.dict.dz").read_bytes())
        return raw.decode(errors="ignore").encode() + b"\n"

    return cached(f"english-{mib}", lambda: repeated(cached("gcide", fetch).read_bytes(), mib))


def gzipped() -> Path:
    """A folder of eight files."""
    first = cached("gzipped/0.gz", lambda: gzip.compress(english(32).read_bytes(), 6))
    for number in range(1, 8):
        cached(f"gzipped/{number}.gz", first.read_bytes)
    return first.parent


def cjk() -> Path:
    """The Japanese and Chinese manual pages, repeated."""

    def make() -> bytes:
        pages = []
        for package in ("manpages-ja", "manpages-zh"):
            with scratch() as folder:
                unpack(package, folder)
                paths = sorted((folder / "usr/share/man").rglob("*.gz"))
                pages += [gzip.decompress(it.read_bytes()) for it in paths if not it.is_symlink()]
        return repeated(b"".join(pages).decode(errors="ignore").encode(), 256)

    return cached("cjk", make)


def urls() -> Path:
    """Half a million different ones of about 150 bytes, whose first 100 hardly differ."""

    def make() -> bytes:
        source = random.Random(1)
        start = b"https://shop.example.org/catalogue/departments/home-and-garden/furniture/items"
        distinct = [
            b"%b/shelf-%d/details?campaign=spring&visitor=%x\n"
            % (start, source.randrange(20), source.getrandbits(source.randrange(80, 200)))
            for _ in range(500_000)
        ]
        return whole_lines(b"".join(source.choices(distinct, k=2_000_000)), 256 * MIB)

    return cached("urls", make)


def table(name: str, count: int, row: Callable[[random.Random, int], bytes]) -> Path:
    source = random.Random(name)
    return cached(name, lambda: b"".join(row(source, number) for number in range(count)))


def customers() -> Path:
    def row(source: random.Random, number: int) -> bytes:
        return b"c%07d\t%x@example.org\n" % (number * 7919 % CUSTOMERS, source.getrandbits(80))

    return table("customers", CUSTOMERS, row)


def orders() -> Path:
    def row(source: random.Random, number: int) -> bytes:
        customer, item = source.randrange(CUSTOMERS), source.getrandbits(96)
        return b"c%07d\torder %d of %x\n" % (customer, number, item)

    return table("orders", 8 * CUSTOMERS, row)


def pairs(skew: float) -> Path:
    """Of positive integers. The share `skew` of them start with the same one."""

    def row(source: random.Random, _: int) -> bytes:
        first = 7 if source.random() < skew else 1 + source.getrandbits(17)
        return b"%d %d\n" % (first, source.getrandbits(30))

    return table(f"pairs-{skew}", 10_000_000, row)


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


def rows(count: int = 10_000_000) -> Path:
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
