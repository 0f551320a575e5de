#!/usr/bin/env python3
"""Sum the counts of each day. The lines come sorted by day."""

import sys
from itertools import groupby

records = (line.split("\t") for line in sys.stdin)
for day, group in groupby(records, key=lambda record: record[0]):
    print(day, sum(int(count) for _, count in group), sep="\t")
