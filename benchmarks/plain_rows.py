"""The baseline of `million_rows`: it reads a CSV file, and passes each row through `json`."""

import csv
import json
import sys
from pathlib import Path

with Path(sys.argv[1]).open(newline="", encoding="utf-8") as file:
    for cells in csv.DictReader(file):
        row = {name: cell if name == "city" else float(cell) for name, cell in cells.items()}
        json.loads(json.dumps(row))
