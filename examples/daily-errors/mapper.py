#!/usr/bin/env python3
"""Print the day of each server error, in logs named like access-2026-03-01.log.gz."""

import os
import sys

name = os.path.basename(os.environ["mapreduce_map_input_file"])
day = name.removeprefix("access-").removesuffix(".log.gz")

for line in sys.stdin.buffer:
    match line.split():
        case [_method, _path, status] if status.startswith(b"5"):
            print(day, 1, sep="\t")
        case [_method, _path, _status]:
            pass
        case _:
            print("reporter:counter:logs,malformed,1", file=sys.stderr)
