"""The CIA as a server, in memory, and as a web page."""
