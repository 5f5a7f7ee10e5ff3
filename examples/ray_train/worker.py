"""The loop that Ray Train runs in each TensorFlow worker."""

import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import ray.train
import tensorflow as tf
import train as taxi
from evidence import Epoch

_SHUFFLED_ROWS = 2048


def train_on_shard(config: dict[str, int]) -> None:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        network = taxi.new_network()
        network.optimizer.build(network.trainable_weights)

    # Keras 3's `fit` does not support this strategy, so the step is written out. Keras divides the
    # loss by the number of workers, and its optimizer sums their gradients.
    def step(features: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = network.compute_loss(y=labels, y_pred=network(features, training=True))
        gradients = tape.gradient(loss, network.trainable_weights)
        network.optimizer.apply(gradients, network.trainable_weights)
        return loss * strategy.num_replicas_in_sync

    step_in_sync = tf.function(lambda *batch: strategy.run(step, batch), reduce_retracing=True)
    shard, epochs = ray.train.get_dataset_shard("train"), []
    for epoch in range(config["epochs"]):
        rows, losses = [], []
        for batch in shard.iter_batches(
            batch_size=taxi.BATCH_ROWS // strategy.num_replicas_in_sync,
            local_shuffle_buffer_size=_SHUFFLED_ROWS,
            local_shuffle_seed=taxi.SEED + epoch,
        ):
            losses.append(float(step_in_sync(batch["features"], batch["label"])))
            rows += batch["row"].tolist()
        digest = hashlib.sha256(b"".join(w.tobytes() for w in network.get_weights())).hexdigest()
        epochs.append(
            Epoch(pid=os.getpid(), rows=rows, loss=float(np.mean(losses)), weights=digest)
        )

    # Ray merges the workers' folders into one checkpoint.
    rank = ray.train.get_context().get_world_rank()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"epochs-{rank}.json").write_text(json.dumps(epochs))
        if rank == 0:
            np.savez(Path(folder, "weights.npz"), *network.get_weights())
        checkpoint = ray.train.Checkpoint.from_directory(folder)
        ray.train.report({"loss": epochs[-1]["loss"]}, checkpoint=checkpoint)
