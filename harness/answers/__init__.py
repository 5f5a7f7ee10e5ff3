"""Whether answers are right, and whether a fault could have shown. Nothing here does I/O."""
