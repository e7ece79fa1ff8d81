"""The desk's web application: its server, its lists, its cards and its findings."""
