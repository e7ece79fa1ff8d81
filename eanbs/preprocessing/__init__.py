"""From raw text and image bytes to model inputs. Training and scoring share this code."""

REVISION = 1
"""Part of every cache key. Raise it when the same bytes would give other pixels, or an encoder other outputs."""
