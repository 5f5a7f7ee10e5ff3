"""Answers that are records: which fields are ids, and which entries of two lists are paired."""
