"""The desk, at which a team of fact-checkers works through posts, claim by claim, and marks them."""
