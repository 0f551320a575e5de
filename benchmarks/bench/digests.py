"""What results are compared by. Each takes a file, or a folder of parts."""

from pathlib import Path

import duckdb

from .measure import run


def parts(output: Path) -> list[Path]:
    return sorted(output.glob("part-*")) if output.is_dir() else [output]


def piped(output: Path, command: str) -> str:
    return run(
        ["bash", "-o", "pipefail", "-c", f"{command} | cksum", "sh", *parts(output)],
        {"LC_ALL": "C"},
    )


def of_bytes(output: Path) -> str:
    return piped(output, 'cat "$@"')


def by_word(output: Path) -> str:
    """Merging sorts nothing, so a part that is out of order gives another digest."""
    return piped(output, "sort --merge --stable -t '\t' -k1,1 \"$@\"")


def by_number(output: Path) -> str:
    """Likewise. Lines between groups, if there are any, sort as zero and are then dropped."""
    separators = piped(output, "sed -n '/^--/p' \"$@\" | wc -l")
    groups = piped(output, "grep -hv '^--' \"$@\" | cut -f1 | uniq | wc -l")
    if separators not in (groups, piped(output, "echo 0")):
        raise RuntimeError("the groups are wrong")
    return piped(output, "sort --merge --stable -n -k1,1 \"$@\" | grep -v '^--'")


def in_any_order(output: Path) -> str:
    lines = "read_csv(?, columns={l: 'VARCHAR'}, delim=chr(1), quote='', auto_detect=false)"
    files = [str(part) for part in parts(output)]
    return str(duckdb.execute(f"SELECT count(*), sum(hash(l)) FROM {lines}", [files]).fetchall())


def ranked(output: Path) -> str:
    """By the first number, from the highest. Ties may come in any order."""
    return piped(output, 'cut -f1 "$@"') + in_any_order(output)
