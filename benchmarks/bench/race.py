"""Running the same work in several ways, in turn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from . import digests
from .measure import Cost, median, peak_memory, scratch, timed

ROUNDS = 3


@dataclass
class Entrant:
    # Writes the given path, which does not exist.
    work: Callable[[Path], object]
    # Clears up, and puts the result at the path, if there is one and `work` has left it elsewhere.
    collect: Callable[[Path | None], object] = lambda _: None
    servers: Sequence[int] = ()
    # One that takes long is timed in its first run alone.
    is_slow: bool = False


@dataclass
class Result:
    cost: Cost
    peak_mib: float
    output_bytes: int


def race(
    entrants: Mapping[str, Entrant],
    digest: Callable[[Path], str] = digests.by_word,
    rounds: int = ROUNDS,
) -> dict[str, Result]:
    """The first round measures memory, and the others are timed. The first and last are checked."""
    results, found = {}, {}
    for name, entrant in entrants.items():
        with scratch() as folder:
            output = folder / "out"
            with peak_memory(entrant.servers, every=1 if entrant.is_slow else 0.03) as peak:
                cost = timed(partial(entrant.work, output))
            entrant.collect(output)
            size = sum(part.stat().st_size for part in digests.parts(output))
            results[name], found[name] = Result(cost, peak.total, size), digest(output)

    costs: dict[str, list[Cost]] = {name: [] for name, it in entrants.items() if not it.is_slow}
    for is_last in [False] * (rounds - 1) + [True]:
        for name, so_far in costs.items():
            with scratch() as folder:
                output = folder / "out"
                so_far.append(timed(partial(entrants[name].work, output)))
                entrants[name].collect(output if is_last else None)
                if is_last:
                    found[f"{name}, at last"] = digest(output)
    if len(set(found.values())) != 1:
        raise RuntimeError(f"the results differ: {found}")
    return results | {name: replace(results[name], cost=median(costs[name])) for name in costs}
