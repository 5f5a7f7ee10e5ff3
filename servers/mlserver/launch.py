"""The `mlserver` command, on loopback."""

import os

from mlserver.cli import main

if __name__ == "__main__":
    os.environ["MLSERVER_HOST"] = "127.0.0.1"  # covers REST, gRPC and metrics
    main()
