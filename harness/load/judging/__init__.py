"""Pure functions from the figures of a run to its verdict."""
