"""`harness init`: from an address to a target file that works."""
