"""Readers of posts, for training and scoring alike."""
