"""Add posts to a desk, with their claims, their cards and their evidence."""
