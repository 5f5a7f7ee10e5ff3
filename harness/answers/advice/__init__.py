"""All advice about tolerances. None of it may turn a fault into a pass."""
