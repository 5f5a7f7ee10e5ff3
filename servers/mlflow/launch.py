"""`mlflow models serve`, on loopback and in this environment. The options are that command's."""

import os
import sys

if __name__ == "__main__":
    # MLflow reports usage unless these are set before it is first imported.
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true")
    from mlflow.models.cli import commands

    commands(["serve", *sys.argv[1:], "--env-manager=local", "--host=127.0.0.1"])
