"""A production log as a table: `records` are read as `calls`, which `shape` turns into rows."""
