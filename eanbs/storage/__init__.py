"""Atomic writes, content hashes, change detection and the feature cache."""
