"""Dagster's assets, jobs and sensors, and the UI that serves them."""
