"""The data stages, from a source's rows to a validated split."""
