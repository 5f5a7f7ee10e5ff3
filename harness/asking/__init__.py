"""Sends many rows through a client: batches, retries, and the rows that a server refuses."""
