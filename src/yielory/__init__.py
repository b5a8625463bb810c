"""Yielory finds the best of several algorithms online, while doing your real work."""
