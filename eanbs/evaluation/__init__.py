"""Measure a model on labelled posts, and report the result."""
