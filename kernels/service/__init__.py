"""Order statistics as a process that many programs share."""
