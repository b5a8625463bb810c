"""`Selector` and its parts: the one path by which any algorithm is chosen."""
