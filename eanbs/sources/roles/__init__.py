"""Map a table's columns to roles, such as the text and the label, and parse their values."""
