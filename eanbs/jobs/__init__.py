"""Shared code for batch jobs, which turn posts into the rows of a file and resume if interrupted."""
