"""The baseline of `million_rows`: it reads a CSV file, and passes the rows through `json`."""

import csv
import json
import sys
from itertools import islice
from pathlib import Path

with Path(sys.argv[1]).open(newline="", encoding="utf-8") as file:
    reader = csv.reader(file)
    next(reader)
    while batch := [[*map(float, cells[:-1]), cells[-1]] for cells in islice(reader, 256)]:
        json.loads(json.dumps(batch))
