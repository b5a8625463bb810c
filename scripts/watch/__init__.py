"""Following a run, live or from its folder."""
