"""Sorting networks, which take many short rows at once."""
