"""Benchmarks of the load generator. Run `python -m benchmarks.load --help`. Linux only."""
