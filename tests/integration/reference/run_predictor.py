"""Runs in the taxi environment, and prints what the predictor makes of each kind of input."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
from taxi_features import ENCODED, RAW, BadInput
from taxi_predictor import Predictor

folder, predictor = Path(os.environ["TAXI_MODEL"]), Predictor()
raw = pd.read_parquet(folder / "raw.parquet")[list(RAW)]
table = raw.astype(object).where(raw.notna(), None).to_numpy()
columns = dict(zip(RAW, table.T.tolist(), strict=True))
features = pd.read_parquet(folder / "encoded.parquet")[list(ENCODED)].to_numpy()
row = {name: cells[:1] for name, cells in columns.items()}
by_name, by_place = predictor.predict_columns, predictor.predict_table

CALLS = {
    "raw columns": lambda: by_name(columns),
    "raw columns reversed": lambda: by_name(dict(reversed(columns.items()))),
    "raw with NaN for missing": lambda: by_name(
        {name: [np.nan if c is None else c for c in cells] for name, cells in columns.items()}
    ),
    "raw table": lambda: by_place(table),
    "raw table as text": lambda: by_place(np.where(pd.isna(table), None, table.astype(str))),
    "encoded table": lambda: by_place(features),
    "encoded table reversed": lambda: by_place(features[:, ::-1], ENCODED[::-1]),
    "encoded columns": lambda: by_name(dict(zip(ENCODED, features.T.tolist(), strict=True))),
    "one row at a time": lambda: np.concatenate([by_place(one) for one in features]),
    "no rows": lambda: by_name(dict.fromkeys(RAW, ())),
    "all missing": lambda: by_name({name: [None] for name in RAW}),
    "absent column": lambda: by_name({name: row[name] for name in RAW[1:]}),
    "unknown column": lambda: by_name(row | {"tips": [1]}),
    "uneven columns": lambda: by_name(row | {"trip_miles": [1, 2]}),
    "text for a number": lambda: by_name(row | {"trip_miles": ["far"]}),
    "huge number": lambda: by_name(row | {"trip_miles": [1e300]}),
    "wrong width": lambda: by_place(features[:, :7]),
    "missing feature": lambda: by_place(np.full((1, 120), np.nan)),
}


def outcome(call):
    try:
        return call().tolist()
    except BadInput as error:
        return str(error)


print(json.dumps({name: outcome(call) for name, call in CALLS.items()}))
