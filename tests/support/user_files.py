"""The files that a user writes for a run, and reads after it."""

import csv
import subprocess
import sys
import textwrap

# For tests that are not about choosing: this policy starts without loading compiled code.
QUICK = ("--policy=paper", "--no-dashboard")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))


def results(folder):
    """The rows of the index in `folder`/out, by instance."""
    with (folder / "out" / "results.csv").open(newline="", encoding="utf-8") as file:
        return {row["instance"]: row for row in csv.DictReader(file)}


def output_of(script, folder):
    return subprocess.check_output([sys.executable, script], cwd=folder, text=True)
