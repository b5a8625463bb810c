"""`yielory audit`: whether selection would pay on a task."""
