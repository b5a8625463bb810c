"""The examples in the manual work as printed."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from yielory.scripts.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")))
    ended = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_have_the_options_shown(page):
    script = "\n".join(blocks(page, "sh|bash|console")).replace("\\\n", " ")
    for line in re.findall(r"^(?:\$ |\w+=\S+ )*yielory (.*)", script, re.MULTILINE):
        name, *arguments = shlex.split(re.split(r" [|>&]", line)[0], comments=True)
        command = main.get_command(click.Context(main), name)
        assert command is not None, line
        command.make_parser(click.Context(command)).parse_args(arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.skipif(not all(map(shutil.which, ["gzip", "xz"])), reason="needs gzip and xz")
def test_the_readmes_commands_work_as_printed(commands):
    (commands.folder / "files").mkdir()
    for number in range(5):
        (commands.folder / "files" / f"{number}.txt").write_text("some words " * 1000)
    script = "\n".join(blocks(ROOT / "README.md", "sh"))
    for line in re.findall(r"^yielory (.*)", script, re.MULTILINE):
        commands.run(*shlex.split(line, comments=True))
    assert len(list(commands.folder.glob("done/answers/*/*.out"))) == 5
    assert (commands.folder / "done" / "report.html").exists()
