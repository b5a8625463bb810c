"""An island process's work: claiming instances, solving them, and keeping the results."""
