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


def stored_answers(folder):
    """The answer of each solved instance in `folder`/out."""
    return {
        name: (folder / "out" / row["answer_file"]).read_text()
        for name, row in results(folder).items()
        if row["status"] == "solved"
    }


def answer_files(folder):
    return list(folder.glob("out/answers/*/*"))


def take_seen(folder):
    """The words that programs have added to `.seen` since the last call."""
    (path := folder / ".seen").touch()
    seen = sorted(path.read_text(errors="replace").split())
    path.write_text("")
    return seen
