"""One module per command. Each imports only click until it runs, so `--help` is quick."""
