"""Running one algorithm on one instance: in this process, or in one that can be killed."""
