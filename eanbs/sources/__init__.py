"""From files to posts, for training and scoring alike."""
