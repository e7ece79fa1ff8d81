"""Download the images that posts link to. No other code fetches a URL from a post."""
