"""Tasks whose algorithms are programs, and whose instances are files."""
