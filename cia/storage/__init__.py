"""The CIA's SQLite store, and episodes read from it."""
