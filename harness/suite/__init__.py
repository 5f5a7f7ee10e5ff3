"""The checks, as pytest tests, and what they are written with."""
