"""What `yielory exec` does: one file, solved in this process with what a run has learned."""
