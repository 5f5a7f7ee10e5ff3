"""Runs pipeline.py on a local Ray cluster, cut off from the network. run.py starts this."""

import argparse
import faulthandler
import os
from pathlib import Path

import local_ray
import namespace

_WORKERS = 2
# A worker waits for ever for a peer that is stuck.
_DEADLINE_S = 900


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trips", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--no-namespace", action="store_true")
    options = parser.parse_args()
    if not options.no_namespace:
        namespace.enter()
    faulthandler.dump_traceback_later(_DEADLINE_S, exit=True)
    os.environ.update(
        # These keep the log readable.
        RAY_COLOR_PREFIX="0",
        RAY_DATA_DISABLE_PROGRESS_BARS="1",
        TF_CPP_MIN_LOG_LEVEL="2",
        # These spare a small machine idle workers and waiting.
        RAY_enable_worker_prestart="0",
        RAY_prestart_worker_first_driver="0",
        RAY_TRAIN_ENABLE_PREEMPTION_WATCHER="0",
        RAY_TRAIN_HEALTH_CHECK_INTERVAL_S="0.5",
        # Each worker imports TensorFlow first, which can take a busy machine more than the default.
        RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S=str(_DEADLINE_S),
    )
    # Each worker reserves a CPU, and Ray Data hangs unless one is left for it.
    with local_ray.cluster(num_cpus=_WORKERS + 1, object_store_memory=256 * 2**20):
        from pipeline import retrain
        from train import EPOCHS

        retrain(options.trips, options.folder, workers=_WORKERS, epochs=options.epochs or EPOCHS)


if __name__ == "__main__":
    main()
