"""Score posts with a bundle. This needs only the base install."""
