"""From raw text and image bytes to model inputs. Training and scoring share this code."""
