"""Recording episodes and delivering them to the CIA exactly once."""
