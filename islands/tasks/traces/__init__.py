"""Tasks that replay recorded runs."""
