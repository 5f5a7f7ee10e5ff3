"""What a run found, as data. `report.json` is one of these models, written out."""
