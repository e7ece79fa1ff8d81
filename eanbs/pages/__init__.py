"""Render self-contained HTML pages, and run the HTTP server."""
