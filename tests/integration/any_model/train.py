"""Fits the models of test_mlserver.py, and saves rows with their answers: train.py FOLDER"""

import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

folder, random = Path(sys.argv[1]), np.random.default_rng(0)

homes = pd.DataFrame(
    {
        "zone": random.choice(["north", "south", "São João"], 40),
        "heating": random.choice(["gas", "wood, or coal", None], 40),
        "area": np.where(random.random(40) < 0.2, np.nan, random.uniform(30, 200, 40).round(1)),
        "rooms": random.integers(1, 6, 40),
    }
)
columns = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["zone", "heating"]),
    (SimpleImputer(), ["area", "rooms"]),
)
pipeline = make_pipeline(columns, LinearRegression()).fit(homes, random.uniform(1, 9, 40))
joblib.dump(pipeline, folder / "pipeline" / "model.joblib")
homes.assign(expected=pipeline.predict(homes)).to_csv(folder / "pipeline.csv", index=False)

features = random.normal(size=(60, 3)).round(3)
labels = features.sum(axis=1) > 0
features[::7, 1] = np.nan
trees = XGBClassifier(n_estimators=20, n_jobs=1).fit(features, labels)
trees.save_model(folder / "trees" / "model.json")
table = pd.DataFrame(features, columns=["a", "b", "c"])
table.assign(expected=trees.predict_proba(features)[:, 1]).to_csv(folder / "trees.csv", index=False)
