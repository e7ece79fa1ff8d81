"""Unattended operation: score each day of an inbox, and release a retrained model only if it is no worse."""
