"""What each algorithm would cost, which to use when, and what selection saved."""
