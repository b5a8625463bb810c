"""Processes that run algorithms, and that never outlive whoever started them."""
