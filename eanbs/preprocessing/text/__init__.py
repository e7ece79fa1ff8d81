"""Clean, fold and tokenize texts."""
