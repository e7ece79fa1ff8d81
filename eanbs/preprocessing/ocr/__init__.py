"""Read the words in pictures (OCR)."""
