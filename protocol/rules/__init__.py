"""Decision trees that say which algorithm to use when, for both the CIA and a selector."""
