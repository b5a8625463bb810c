"""The package works once it is installed somewhere else."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = ("cia", "islands", "kernels", "protocol", "scripts")


def call(*command, **keywords):
    ended = subprocess.run(list(map(str, command)), capture_output=True, text=True, **keywords)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


@pytest.fixture
def checkout(tmp_path):
    copy = tmp_path / "checkout"
    for folder in (*FOLDERS, "src"):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / folder, copy / folder, symlinks=True, ignore=ignored)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    return copy


def from_wheel(checkout):
    # By way of the source distribution, as an index's users would get it.
    call(sys.executable, "-m", "hatchling", "build", "-t", "sdist", cwd=checkout)
    (source,) = checkout.glob("dist/*.tar.gz")
    options = ("--no-deps", "--no-index", "--no-build-isolation", "--wheel-dir", checkout / "dist")
    call(sys.executable, "-m", "pip", "wheel", *options, source)
    return next(checkout.glob("dist/*.whl"))


def from_git(checkout):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for command in (("init",), ("add", "."), (*author, "commit", "--no-gpg-sign", "-m", "All")):
        call("git", *command, cwd=checkout)
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize("build", [from_wheel, from_git])
def test_up_works_when_installed_elsewhere(build, checkout, tmp_path):
    target = tmp_path / "installed"
    options = ("--no-deps", "--no-index", "--no-build-isolation", "--no-compile")
    call(sys.executable, "-m", "pip", "install", *options, "--target", target, build(checkout))
    sources = {
        path.relative_to(checkout)
        for folder in FOLDERS
        for path in (checkout / folder).rglob("*")
        if path.is_file() and path.suffix != ".sh"
    }
    shutil.rmtree(checkout)
    assert [path for path in sources if not (target / "yielory" / path).is_file()] == []
    assert {path.name.split("-")[0] for path in target.iterdir()} == {"yielory", "bin"}

    # The dependencies are borrowed from this environment; the installed copy comes first.
    search = os.pathsep.join([str(target), sysconfig.get_path("purelib")])
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": search}}
    where = call(
        sys.executable, "-c", "import yielory.cia as cia; print(cia.__file__)", **elsewhere
    )
    assert Path(where.strip()).is_relative_to(target)
    arguments = ("up", "--episodes", 20, "--islands", 1, "--policy", "paper", "--json")
    assert json.loads(call(target / "bin" / "yielory", *arguments, **elsewhere))["episodes"] == 20


def test_help_loads_no_heavy_library():
    program = """
import sys
from yielory.scripts.cli import main
main(["--help"], standalone_mode=False)
print("loaded:", *sorted({"numpy", "numba", "zmq", "rich", "msgspec"} & set(sys.modules)))
"""
    assert call(sys.executable, "-P", "-c", program).splitlines()[-1] == "loaded:"
