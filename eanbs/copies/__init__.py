"""Find copies of pictures and of texts."""
