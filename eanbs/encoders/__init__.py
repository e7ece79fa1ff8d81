"""The frozen encoders: the table that describes them, their weights, their networks and the cache of their outputs."""
