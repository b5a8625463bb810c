"""What `yielory export` does, and `yielory report` on a state file."""
