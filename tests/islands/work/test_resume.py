"""A result belongs to one instance, whatever it is called and whichever process lists it."""

import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from user_files import QUICK, answer_files, results, stored_answers, take_seen, write

COPY = "copy=sh -c 'echo {} >> \"$SEEN\"; ! grep -q hard {} && cat {}'"
WORDS = """
import random
from yielory import Task

def shout(item):
    with open(".seen", "a") as log:
        print(item[0], file=log)
    return item[0].upper()

words = [f"w{number}x" for number in range(200)]
task = Task({"shout": shout}, INSTANCES)
"""
EVERY_WORD = sorted(f"w{number}x" for number in range(200))


@pytest.fixture
def run(commands, tmp_path, monkeypatch):
    """Three files in `in`, and a function that copies files into the run `out`."""
    monkeypatch.setenv("SEEN", str(tmp_path / ".seen"))
    for name in "abc":
        write(tmp_path / "in" / name, f"{name}\n")

    def run(*places, folder=tmp_path, status=0, algorithms=(COPY,), out=tmp_path / "out"):
        options = [*QUICK, "--islands=1", f"--out={out}", *(f"--algo={a}" for a in algorithms)]
        running = commands.start("run", *options, *places, prefix=["env", "-C", folder])
        assert running.wait() == status, running.stderr
        return take_seen(tmp_path)

    return run


def up_on_words(commands, instances, *options, status=0):
    write(commands.folder / "words.py", WORDS.replace("INSTANCES", instances))
    return commands.run("up", "words.py", *QUICK, "--islands=2", *options, status=status)


@pytest.mark.parametrize(
    "instances",
    [
        "[(word, {word, 'p', 'q'}) for word in set(words)]",
        "random.sample([(w,) for w in words], 200), identify=lambda item: (item[0], '')",
    ],
)
def test_a_list_in_no_fixed_order_is_solved_once_across_shards_and_resumes(commands, instances):
    up_on_words(commands, instances, "--out=other", "--shard=1/2", "--islands=1")
    up_on_words(commands, instances, "--out=out", "--shard=2/2")
    assert take_seen(commands.folder) == EVERY_WORD
    up_on_words(commands, instances, "--out=out")
    assert len(take_seen(commands.folder)) == 100
    found = sorted(row["answer"].lower() for row in results(commands.folder).values())
    assert found == EVERY_WORD


@pytest.mark.parametrize("options", [(), ("--islands=1", "--shard=1/2")])
def test_positions_in_a_shuffled_list_are_refused(commands, options):
    shuffled = "random.sample([(w,) for w in words], 200)"
    assert (
        "different list of instances" in up_on_words(commands, shuffled, *options, status=1).stderr
    )


def test_two_instances_of_one_name_are_refused(commands):
    alike = "[(w,) for w in words], identify=lambda item: (item[0][:2], '')"
    assert "two instances the name 'w1'" in up_on_words(commands, alike, status=1).stderr


def test_results_follow_their_items_to_new_positions(commands):
    up_on_words(commands, "[(w,) for w in words[:5]]", "--out=out", "--islands=1")
    take_seen(commands.folder)
    up_on_words(commands, "[(w,) for w in words[5::-1]]", "--out=out", "--islands=1")
    assert take_seen(commands.folder) == ["w5x"]
    found = {name: row["answer"] for name, row in results(commands.folder).items()}
    assert found == {str(position): f"W{5 - position}X" for position in range(6)}


def test_the_same_files_are_the_same_instances(run, tmp_path):
    assert len(run("in")) == 3
    assert run(tmp_path / "in") == []
    for file in (tmp_path / "in").iterdir():
        file.chmod(0o400)
    assert run(".", folder=tmp_path / "in") == []
    assert stored_answers(tmp_path) == {name: f"{name}\n" for name in "abc"}


def test_a_copy_of_the_inputs_with_their_run_goes_on(run, tmp_path):
    run("in")
    for name in ("in", "out"):
        shutil.copytree(tmp_path / name, tmp_path / "copy" / name)
    edited = tmp_path / "copy/in/b"
    before = edited.stat()
    edited.write_text("B\n")
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run("in", folder=tmp_path / "copy", out="out") == ["in/b"]
    assert stored_answers(tmp_path / "copy") == {"in/a": "a\n", "in/b": "B\n", "in/c": "c\n"}


def test_files_of_the_same_name_in_another_directory_are_kept_apart(run, tmp_path):
    write(tmp_path / "other/in/a", "other\n")
    run("in/a")
    assert run("in/a", folder=tmp_path / "other") == ["in/a"]
    assert stored_answers(tmp_path) == {f"{tmp_path}/in/a": "a\n", "in/a": "other\n"}
    assert run("in/a") == []
    assert stored_answers(tmp_path) == {"in/a": "a\n", f"{tmp_path}/other/in/a": "other\n"}


def test_nothing_is_dropped_or_stale(run, tmp_path):
    write(tmp_path / "in" / os.fsdecode(b"\xff\xfe"), "bytes")
    write(tmp_path / "in" / r"\udcff\udcfe", "text")
    (tmp_path / "in/loop").symlink_to("loop")
    (tmp_path / "in/dangling").symlink_to("absent")
    run("in", status=3)
    assert sorted(stored_answers(tmp_path).values()) == ["a\n", "b\n", "bytes", "c\n", "text"]
    assert "symbolic links" in results(tmp_path)["in/loop"]["failures"]
    assert "No such file" in results(tmp_path)["in/dangling"]["failures"]

    write(tmp_path / "in/a", "hard")
    assert run("in", status=3) == ["in/a"]
    assert sorted(path.read_text() for path in answer_files(tmp_path)) == [
        "b\n",
        "bytes",
        "c\n",
        "text",
    ]


@given(st.lists(st.sampled_from(["\\", "u", "dcff", "005c", "\udcff", "é"])).map("".join))
def test_a_name_can_be_read_back_from_its_spelling(name):
    from yielory.islands.work.instances import escape, unescape

    assert unescape(escape(name).encode().decode()) == name


def test_an_input_that_a_failed_attempt_emptied_is_not_solved(run, tmp_path):
    spoil = "sh -c 'if test -s {}; then : > {}; exit 1; fi'"
    for _ in ("the run", "its resume"):
        run("in/a", algorithms=[f"one={spoil}", f"two={spoil}"], status=3)
        (row,) = results(tmp_path).values()
        assert (row["status"], row["attempts"]) == ("unsolved", "1")
        assert "the input has changed" in row["failures"]


def test_what_a_power_cut_left_short_is_made_again(run, tmp_path):
    run("in")
    for name in (results(tmp_path)["in/b"]["answer_file"], "run.json", "secret", "results.csv"):
        (tmp_path / "out" / name).write_bytes(b"")
    run("in", algorithms=["copy=wc"], status=1)  # the folder still knows its task
    assert run("in") == ["in/b"]
    assert stored_answers(tmp_path) == {f"in/{name}": f"{name}\n" for name in "abc"}
