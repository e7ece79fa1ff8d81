"""The frozen encoders: their table, their weights, their networks, and the one way in which their graphs are run."""
