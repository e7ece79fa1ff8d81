"""The frozen encoders: their specifications, weights and networks, and the one code path that runs their graphs."""
