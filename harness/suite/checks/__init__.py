"""The checks, with a folder for each family."""
