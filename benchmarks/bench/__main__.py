"""Runs minihdfs and its peers in turn, checks their results, and prints Markdown tables."""

import argparse

from . import compute, failover, pages, storage

SUITES = {
    "wordcount": compute.wordcount,
    "own-job": compute.own_job,
    "sort": compute.sort,
    "large-sort": compute.large_sort,
    "many-files": compute.many_files,
    "latency": compute.latency,
    "memory": compute.memory,
    "large-files": storage.large_files,
    "small-files": storage.small_files,
    "hadoop-clients": storage.hadoop_clients,
    "pages": pages.pages,
    "scale": storage.scale,
    "failover": failover.failover,
    "three-namenodes": failover.three_namenodes,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    for name in parser.parse_args().suites or SUITES:
        if name not in SUITES:
            parser.error(f"there is no suite {name}")
        print(f"\n## {name}\n", flush=True)
        SUITES[name]()


main()
