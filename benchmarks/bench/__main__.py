"""Runs minihdfs and its peers in turn, checks their results, and updates docs/performance.md."""

import argparse

from . import commands, compute, failover, jobs, pages, report, storage

SUITES = {
    "jobs": jobs.compare,
    "shapes": compute.shapes,
    "ten-times": compute.ten_times,
    "streaming-sort": compute.streaming_sort,
    "large-files": storage.large_files,
    "small-files": storage.small_files,
    "patterns": storage.patterns,
    "links": storage.links,
    "crowd": storage.crowd,
    "repair": storage.repair,
    "commands": commands.commands,
    "import": commands.importing,
    "servers": commands.servers,
    "pages": pages.pages,
    "failover": failover.failover,
    "three-namenodes": failover.three_namenodes,
    "scale": storage.scale,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    names = parser.parse_args().suites or list(SUITES)
    if unknown := set(names) - set(SUITES):
        parser.error(f"there is no suite {', '.join(unknown)}")
    for name in names:
        with report.section(name):
            SUITES[name]()


if __name__ == "__main__":
    main()
