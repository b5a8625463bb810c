"""The papers' experiments. Each is a module here with a function `run(size) -> Results`."""
