"""The user's rows: the files that hold them, and recordings of their answers."""

from harness.data.dataset import DataFile, Dataset, load_data

__all__ = ["DataFile", "Dataset", "load_data"]
