"""Check a media file, run OCR on it and extract its stills, once for each distinct content."""
