"""The desk at work: its server, its lists, its cards and its findings."""
