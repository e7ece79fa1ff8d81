"""From a file to its problem, its words and its stills, once for each content."""
