"""Fits a classifier of irises, and saves it with its rows: python train.py FOLDER"""

import csv
import sys
from pathlib import Path

import joblib
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression


def main(folder: Path) -> None:
    features, species = load_iris(return_X_y=True)
    joblib.dump(LogisticRegression(max_iter=1000).fit(features, species), folder / "model.joblib")
    with (folder / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["sepal_length", "sepal_width", "petal_length", "petal_width"])
        writer.writerows(features.tolist())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
