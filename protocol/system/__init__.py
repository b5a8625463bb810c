"""What every layer needs of the operating system: files, locks, SQLite, forks and cores."""
