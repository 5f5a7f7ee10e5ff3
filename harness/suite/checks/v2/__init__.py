"""The Open Inference Protocol, clause by clause."""
