"""Where a log's requests hold their rows, and where its replies hold the answers."""
