"""The tasks that an island can work on."""
