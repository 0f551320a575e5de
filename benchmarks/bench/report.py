"""Tables, which are printed and go into docs/performance.md."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from .measure import ROOT

PAGE = ROOT / "docs/performance.md"
lines: list[str] = []


@contextmanager
def section(name: str) -> Iterator[None]:
    """If all goes well, what is printed replaces the text between the page's marks for `name`."""
    print(f"\n## {name}", flush=True)
    lines.clear()
    yield
    start, end = f"<!-- {name} -->", "<!-- end -->"
    text = "\n".join([start, *lines, "", end])
    page, count = re.subn(f"(?s){start}.*?{end}", lambda _: text, PAGE.read_text())
    if count != 1:
        raise RuntimeError(f"{PAGE} has no place for {name}")
    PAGE.write_text(page)


def say(line: str = "") -> None:
    lines.append(line)
    print(line, flush=True)


def header(*cells: str) -> None:
    say()
    row(*cells)
    say("|---" + "|--:" * (len(cells) - 1) + "|")


def row(*cells: str) -> None:
    say("| " + " | ".join(cells) + " |")


def figure(number: float) -> str:
    """With about three digits that count."""
    return f"{number:,.{0 if number >= 100 else 1 if number >= 10 else 2 if number >= 1 else 3}f}"
