"""The parts of a load report that have their own charts and tables."""
