"""Download the images that posts link to. This is the only code that fetches what a post names."""
