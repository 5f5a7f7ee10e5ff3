"""The parts that payloads and replies are built from. Nothing here does I/O."""
