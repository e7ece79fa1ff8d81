"""The data stages, from a source's rows to a validated split. They give a post its key, its group and its fold."""
