"""What a desk keeps on disk: its posts, its marks, and the table of marked posts."""
