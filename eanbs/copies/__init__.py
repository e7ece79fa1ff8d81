"""Near-duplicate detection for pictures and texts."""
