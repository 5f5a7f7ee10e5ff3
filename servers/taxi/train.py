"""Train the taxi model: python train.py TRIPS_CSV OUTPUT_FOLDER

The trips are the City of Chicago's, as sampled by TensorFlow Extended. The label, the inputs and
the split follow Ray's tutorial "Tabular data training and serving with Keras and Ray AIR".
"""

import dataclasses
import hashlib
import json
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.model_selection import train_test_split
from taxi_features import ENCODED, RAW, TEXT, Columns, Preprocessing

TRIPS_SHA256 = "cdaf0b5931442ef47693f408f25a37af710aca23fccb90a78f00930e89548805"
SEED = 1113
EPOCHS = 5
BATCH_ROWS = 64


def read_trips(path: Path) -> pd.DataFrame:
    if hashlib.sha256(path.read_bytes()).hexdigest() != TRIPS_SHA256:
        sys.exit(f"{path} is not the published table of trips: its SHA-256 differs")
    table = pd.read_csv(path)
    integers = [name for name in RAW if name not in (*TEXT, "trip_miles")]
    trips = table[list(RAW)].astype(dict.fromkeys(integers, "Int64"))
    return trips.assign(label=(table["tips"] / table["fare"] > 0.2).astype("int64"))


def columns_of(trips: pd.DataFrame) -> Columns:
    return {name: trips[name].to_numpy(object, na_value=None).tolist() for name in RAW}


def split(trips: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training rows and the held-out rows."""
    training, held_out = train_test_split(trips, stratify=trips["label"], random_state=SEED)
    return training, held_out


def new_network() -> Any:
    """The untrained network with its optimizer and loss. Every call gives the same weights."""
    keras.utils.set_random_seed(SEED)
    tf.config.experimental.enable_op_determinism()
    network = keras.Sequential(
        [
            keras.Input((len(ENCODED),)),
            keras.layers.Dense(50, activation="relu"),
            keras.layers.Dense(1, activation="sigmoid"),
        ]
    )
    network.compile(optimizer="adam", loss="binary_crossentropy")
    return network


def export(
    network: Any, preprocessing: Preprocessing, held_out: pd.DataFrame, folder: Path
) -> None:
    """Write the artifact that the servers host: the model, and its answers to the held-out rows."""
    features = preprocessing.encode(columns_of(held_out)).astype(np.float32)
    (folder / "model.tflite").write_bytes(
        tf.lite.TFLiteConverter.from_keras_model(network).convert()
    )
    (folder / "preprocessing.json").write_text(json.dumps(dataclasses.asdict(preprocessing)))
    answers = {"expected": network(features).numpy().ravel(), "label": held_out["label"].to_numpy()}
    tables = {"raw": held_out[list(RAW)], "encoded": pd.DataFrame(features, columns=ENCODED)}
    for name, table in tables.items():
        table.assign(**answers).to_parquet(folder / f"{name}.parquet", index=False)


def main(trips_file: Path, folder: Path) -> None:
    training, held_out = split(read_trips(trips_file))
    preprocessing = Preprocessing.fit(columns_of(training))
    features = preprocessing.encode(columns_of(training)).astype(np.float32)
    network = new_network()
    labels = training["label"].to_numpy()
    network.fit(features, labels, epochs=EPOCHS, batch_size=BATCH_ROWS, verbose=2)
    export(network, preprocessing, held_out, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
