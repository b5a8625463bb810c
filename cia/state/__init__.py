"""What the CIA knows, and how each request changes it. Nothing here does I/O."""
