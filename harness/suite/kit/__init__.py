"""What every check is written with."""
