"""The frame of a batch job, which turns posts into the rows of a file and goes on after a kill."""
