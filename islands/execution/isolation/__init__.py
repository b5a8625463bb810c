"""Python functions in a worker process, which sees the caller's state and can be killed."""
