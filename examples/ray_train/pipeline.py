"""From the table of trips to an artifact, on a Ray cluster that is already running."""

import json
import tempfile
from pathlib import Path
from typing import Any

import evidence
import numpy as np
import pandas as pd
import pyarrow as pa
import ray.data
import train as taxi
from ray.train import RunConfig, ScalingConfig
from ray.train.tensorflow import TensorflowTrainer
from taxi_features import Preprocessing
from worker import train_on_shard

_BLOCKS = 8


def retrain(trips_file: Path, folder: Path, *, workers: int, epochs: int) -> None:
    # Ray's own split and encoders would give other held-out rows and other features.
    training, held_out = taxi.split(taxi.read_trips(trips_file))
    preprocessing = Preprocessing.fit(taxi.columns_of(training))
    with tempfile.TemporaryDirectory() as storage:
        trainer = TensorflowTrainer(
            train_on_shard,
            train_loop_config={"epochs": epochs},
            scaling_config=ScalingConfig(num_workers=workers),
            datasets={"train": _encoded(training, preprocessing)},
            run_config=RunConfig(storage_path=storage),
        )
        saved = Path(trainer.fit().checkpoint.path)
        records = [json.loads(file.read_bytes()) for file in sorted(saved.glob("epochs-*.json"))]
        for line in evidence.verify(records, len(training)):
            print(line)
        network = taxi.new_network()
        with np.load(saved / "weights.npz") as weights:
            network.set_weights(list(weights.values()))
    taxi.export(network, preprocessing, held_out, folder)


def _encoded(training: pd.DataFrame, preprocessing: Preprocessing) -> Any:
    # Ray sends a nested function by value, so its tasks need not import this module and TensorFlow.
    def encode(batch: Any) -> dict[str, Any]:
        return {
            "features": preprocessing.encode(batch.to_pydict()).astype(np.float32),
            "label": batch["label"].to_numpy(),
            "row": batch["row"].to_numpy(),
        }

    # With the blocks in a fixed order, each worker gets the same shard in every run.
    ray.data.DataContext.get_current().execution_options.preserve_order = True
    table = pa.Table.from_pandas(training.reset_index(names="row")).replace_schema_metadata()
    blocks = ray.data.from_arrow(table, override_num_blocks=_BLOCKS)
    return blocks.map_batches(encode, batch_format="pyarrow", batch_size=None).materialize()
