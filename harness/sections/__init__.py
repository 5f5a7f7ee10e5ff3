"""The tables of a target file. `harness.target` puts them together."""
