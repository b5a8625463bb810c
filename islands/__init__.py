"""Choosing an algorithm and running it."""
