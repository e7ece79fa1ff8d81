"""Parse each file format into rows of cells."""
