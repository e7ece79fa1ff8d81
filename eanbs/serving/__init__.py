"""Score posts over HTTP."""
