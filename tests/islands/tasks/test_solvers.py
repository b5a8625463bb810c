"""What solvers' users expect of one attempt: verdicts, anytime answers, costs and measurements."""

import bz2
import gzip
import lzma
import math
import shlex
import statistics
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from formulas import INSTANCES, attempt, needs, with_solver
from hypothesis import given, settings
from hypothesis import strategies as st

from yielory.islands.tasks.programs import features
from yielory.islands.tasks.programs.settings import Settings
from yielory.islands.tasks.programs.task import command_task
from yielory.islands.tasks.programs.toml_file import load_toml
from yielory.islands.work import order
from yielory.islands.work.instances import FixedSet
from yielory.protocol.errors import InputError
from yielory.protocol.runs import FAILED, OK, TIMED_OUT

zstd = pytest.importorskip("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
CODECS = {"gz": gzip, "xz": lzma, "bz2": bz2, "zst": zstd}
PYTHON = f"{shlex.quote(sys.executable)} -S -c"
BURN = PYTHON + " 'import time\nwhile time.process_time() < SECONDS: pass'"
HOLD = PYTHON + " 'import time; a = bytes(1).ljust(60 << 20); time.sleep(0.6)'"
OBJECTIVE = r"^o (\S+)"


def printed(run):
    assert run.outcome == OK, run.cause
    return run.value.read_text()


@pytest.mark.parametrize(
    ("command", "file", "verdict"),
    [
        *(
            with_solver(solver, verdict, verdict)
            for solver in ("cadical", "minisat", "cryptominisat5", "clasp", "z3 -dimacs")
            for verdict in ("sat", "unsat")
        ),
        with_solver("minisat {} {answer}", "sat", "sat"),
        with_solver("depqbf", "true.qdimacs", "sat"),
        with_solver("depqbf --qdo", "false.qdimacs", "unsat"),
        with_solver("clasp", "easy.wcnf", "optimal"),
        with_solver("z3", "easy.wcnf", "optimal"),
        *(
            with_solver(solver, f"{verdict}.smt2", verdict)
            for solver in ("z3", "cvc5")
            for verdict in ("sat", "unsat")
        ),
        (["echo s OPTIMUM FOUND; exit 30"], "headless", "optimal"),
        ([r"printf 's UNSATISFIABLE\r\n'"], "unsat", "unsat"),
        (["exit 20"], "unsat", "unsat"),
        *((tool, file, "") for tool in ("gzip -c", "cat") for file in ("hard", "sat.smt2")),
    ],
)
def test_a_verdict_needs_no_option(tmp_path, command, file, verdict):
    run = attempt(tmp_path, command, file)
    assert (run.outcome, run.cause, run.measured.verdict) == (OK, "", verdict)


@pytest.mark.parametrize(
    ("command", "file", "cause"),
    [
        with_solver("z3 rlimit=20", "sat.smt2", "gave up (unknown)"),
        with_solver("cvc5 --rlimit=2", "sat.smt2", "gave up (unknown)"),
        with_solver("z3", "typo.smt2", "unknown constant z"),
        with_solver("cadical -c 1", "hard", "gave no verdict"),
        with_solver("clasp --solve-limit=1", "hard", "gave up (UNKNOWN)"),
        with_solver("cryptominisat5 --maxconfl 1", "hard", "INDETERMINATE"),
        with_solver("clasp --solve-limit=300", "hard.wcnf", "proved no optimum"),
        (["echo s UNKNOWN"], "sat", "gave up"),
        (["echo s cnf -1 2 2"], "true.qdimacs", "gave up"),
        (["echo s SATISFIABLE; exit 20"], "sat", "status 20"),
        (["echo s SATISFIABLE; kill -SEGV $$"], "sat", "SIGSEGV"),
        (["echo unknown; echo sat"], "sat.smt2", "gave up"),
        (["echo s SATISFIABLE; exit 10"], "text", "status 10"),
    ],
)
def test_giving_up_is_not_solving(tmp_path, command, file, cause):
    run = attempt(tmp_path, command, file)
    assert (run.outcome, run.value) == (FAILED, None)
    assert cause in run.cause


def test_options_replace_the_convention(tmp_path):
    assert attempt(tmp_path, "true", "sat", success=0).outcome == OK
    assert attempt(tmp_path, ["exit 20"], "sat", success=10).outcome == FAILED
    assert attempt(tmp_path, ["echo s UNKNOWN"], "sat", success=0).outcome == FAILED
    solved = "SZS status (Theorem)|^(Proof) found"
    assert attempt(tmp_path, ["echo Proof found"], solved=solved).measured.verdict == "Proof"
    assert "does not match" in attempt(tmp_path, ["echo SZS status GaveUp"], solved=solved).cause


def test_a_failure_keeps_the_head_and_tail_of_the_output(tmp_path):
    run = attempt(tmp_path, ["(echo no such option; seq 99999; echo Try --help) >&2; exit 2"])
    assert run.cause.startswith("exited with status 2: no such option | 1 | 2")
    assert run.cause.endswith("99999 | Try --help")
    assert len(run.cause) < 1000


ON_SIGTERM = "trap 'sleep 0.1; echo o 41; exit 10' TERM; echo o 90; sleep 300 & wait"


@pytest.mark.parametrize(
    "script",
    [
        "echo o 90; echo o 41; sleep 300",
        "echo o 41; printf 'o 3'; sleep 300",  # the rest of that number is still in its buffer
        ON_SIGTERM,
        f"sh -c {shlex.quote(ON_SIGTERM)}; true",
        "trap '' TERM; echo o 41; sleep 300",
    ],
)
def test_an_optimiser_that_is_stopped_keeps_its_best_answer(tmp_path, script):
    run = attempt(tmp_path, [script], limit=0.2, cost=OBJECTIVE, grace=0.6)
    assert "o 41\n" in printed(run)
    assert (run.measured.cost, run.measured.verdict) == (41, "feasible")


def test_a_stopped_run_needs_an_objective_and_passes_every_check(tmp_path):
    def stopped(script, **more):
        return attempt(tmp_path, [f"{script}; sleep 300"], limit=0.1, **more).outcome

    assert stopped("echo searching", cost=OBJECTIVE) == TIMED_OUT
    assert stopped("echo o 4", cost=OBJECTIVE, solved="^v ") == TIMED_OUT
    assert stopped("echo o 4", cost=OBJECTIVE, verify="grep -q ^v") == FAILED
    assert stopped("echo half an archive", cost_formula="output_bytes") == TIMED_OUT


@needs("clasp")
def test_the_cost_that_is_kept_is_that_of_the_assignment(tmp_path):
    run = attempt(tmp_path, "clasp", "hard.wcnf", limit=0.3, cost=OBJECTIVE)
    values = [line.split()[1:] for line in printed(run).splitlines() if line.startswith("v ")]
    true = set({word.lstrip("-"): word for line in values for word in line}.values())
    soft = [line.split()[1:-1] for line in INSTANCES["hard.wcnf"].splitlines()[1:]]
    assert run.measured.cost == sum(true.isdisjoint(clause) for clause in soft)
    assert run.measured.verdict == "feasible"
    assert attempt(tmp_path, "clasp", "none.wcnf", cost=OBJECTIVE).measured.verdict == "unsat"


@needs("glpsol")
def test_a_solver_that_is_told_its_limit_may_end_by_itself(tmp_path):
    command = "glpsol --tmlim {limit} --lp {} -o {answer}"
    run = attempt(tmp_path, command, "pack.lp", limit=0.5, cost=r"^Objective: +loss = (\S+)")
    assert "INTEGER NON-OPTIMAL" in printed(run)
    assert run.measured.cost < -30_000


def test_the_limit_is_whole_seconds(tmp_path):
    assert printed(attempt(tmp_path, "echo -t={limit}", limit=7.9)) == "-t=7 text\n"
    script = "limit=x; echo $(({limit} * 1000)) ${limit}"
    assert printed(attempt(tmp_path, [script], limit=0.9)) == "1000 x\n"
    quits = attempt(tmp_path, ["sleep {limit}; echo s UNKNOWN"], "sat", limit=1.9)
    assert quits.outcome == TIMED_OUT


@pytest.mark.parametrize("suffix", CODECS)
def test_compressed_files(tmp_path, suffix):
    content = INSTANCES["hard"].encode()
    (tmp_path / "hard").write_bytes(content)
    (tmp_path / (name := f"a b.x.{suffix}")).write_bytes(packed := CODECS[suffix].compress(content))
    for command in ("cat {plain}", "cat < {plain}", ["cat {plain} | cat"]):
        for file in (name, "hard"):
            assert printed(attempt(tmp_path, command, file)) == INSTANCES["hard"]
    assert printed(attempt(tmp_path, "basename {plain}", name)) == "a b.x\n"
    assert attempt(tmp_path, ["exit 10"], name).measured.verdict == "sat"
    task = command_task(Settings(algorithms={"a": "cat"}, files="."), tmp_path)
    assert task.features(name) == task.features("hard") | {"size": len(packed)}

    (tmp_path / name).write_bytes(packed[: len(packed) // 2])
    assert "cannot be decompressed" in attempt(tmp_path, "cat {plain}", name).cause
    assert task.features(name)["digits"] is None


def test_an_attempt_that_spoils_the_plain_copy_harms_no_other(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"hello"))
    algorithms = {"spoils": "truncate -s 1 {plain}", "reads": "cat {plain}"}
    task = command_task(Settings(algorithms=algorithms, files="a.gz"), tmp_path)
    runs = [program.run(name, ("a.gz",), {}, 60) for name, program in task.algorithms.items()]
    assert Path(runs[1].value.answer).read_text() == "hello"


@pytest.mark.parametrize("pattern", [r"A: (\S+)|B = (\S+)", "A|B", "(?i)a|b"])
def test_the_cost_is_the_group_that_matched(tmp_path, pattern):
    assert attempt(tmp_path, ["echo A: 3; echo B = 7"], cost=pattern).measured.cost == 7
    assert attempt(tmp_path, ["echo A: 3"], cost=pattern).measured.cost == 3


def test_a_cost_formula(tmp_path):
    formula = "value * 100 + output_bytes / input_bytes + max(seconds, cpu_seconds)"
    measured = attempt(tmp_path, ["echo o 41"], cost=OBJECTIVE, cost_formula=formula).measured
    assert measured.cost == 4100 + 5 / 6 + max(measured.seconds, measured.cpu_seconds)
    assert attempt(tmp_path, "cat", cost_formula="output_bytes", maximise=True).measured.cost == -6
    for formula in ("1 / output_bytes", "log(output_bytes)", "(-2) ** seconds", "9 ** 9 ** 9"):
        assert "has no value" in attempt(tmp_path, "true", cost_formula=formula).cause


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"cost_formula": "secs"}, "no 'secs'.*cpu_seconds"),
        ({"cost_formula": "seconds.real"}, "not arithmetic"),
        ({"cost_formula": "'a' * 3"}, "not arithmetic"),
        ({"cost_formula": "open(1)"}, "no function"),
        ({"cost_formula": "sqrt(1, 2)"}, "argument"),
        ({"cost_formula": "seconds +"}, "invalid syntax"),
        ({"cost_formula": "value"}, "needs a cost pattern"),
        ({"cost_formula": "seconds", "cost": "^o"}, "leaves out `value`"),
        ({"solved": "("}, "solved pattern"),
        ({"limit": None}, "needs a timeout"),
    ],
)
def test_a_mistaken_setting_names_its_cause(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        attempt(tmp_path, "echo {limit}", **fields)


def test_each_algorithm_may_have_patterns_of_its_own(tmp_path):
    (tmp_path / "in").touch()
    text = """files = "in"\nclock = "cpu"\ncost-formula = "2 * value"\n[algorithms]
        a = { command = "echo done in {limit}", cost = "in", solved = "done" }
        b = { command = "echo best 5", cost = "best" }"""
    (path := tmp_path / "task.toml").write_text(text)
    task = load_toml(path, timeout=9)
    runs = [program.run(name, ("in",), {}, 9) for name, program in task.algorithms.items()]
    assert [(task.cost(run), run.measured.verdict) for run in runs] == [(18, "done"), (10, "")]
    path.write_text(text.replace(', cost = "best"', ""))
    with pytest.raises(InputError, match="'b' needs a cost pattern"):
        load_toml(path, timeout=9)


@pytest.mark.parametrize(
    "script", ["BURN; BURN", "BURN | BURN", "(sh -c 'BURN; sleep 0.3' &) | BURN | cat; sleep 0.1"]
)
def test_cpu_time_counts_descendants(tmp_path, script):
    (tmp_path / "burn").write_text(BURN.replace("SECONDS", "0.15"))
    run = attempt(tmp_path, [script.replace("BURN", "sh burn")], clock="cpu", memory="1G")
    assert run.seconds == run.measured.cpu_seconds == pytest.approx(0.31, abs=0.06)


def test_the_cpu_clock_limits_work_and_not_waiting(tmp_path):
    assert attempt(tmp_path, ["sleep 0.3"], limit=0.1, clock="cpu").outcome == OK
    burn = BURN.replace("SECONDS", "300")
    run = attempt(tmp_path, [f"{burn} | setsid {burn}"], limit=0.3, clock="cpu")
    assert (run.outcome, run.seconds) == (TIMED_OUT, 0.3)
    assert 0.3 <= run.measured.cpu_seconds < 1


def test_peak_memory_is_the_programs_own(tmp_path):
    assert attempt(tmp_path, ["sleep 0.05"]).measured.peak_memory < 10 << 20
    both = attempt(tmp_path, [f"{HOLD} | {HOLD}"], memory="1G")
    assert 120 << 20 < both.measured.peak_memory < 160 << 20


@settings(max_examples=50)
@given(
    st.lists(st.sampled_from([b"1", b"-", b" ", b"\n", b"a", b"\xff"]), min_size=1).map(b"".join)
)
def test_the_statistics_of_content(content):
    found, lengths = features.statistics(content), list(map(len, content.splitlines(True)))
    names = {"digits": b"1", "minus signs": b"-", "spaces": b" ", "letters": b"a"}
    assert found == pytest.approx(
        {name: content.count(byte) / len(content) for name, byte in names.items()}
        | {"newlines": content.count(b"\n") / len(content)}
        | {"line length": statistics.mean(lengths), "line spread": statistics.pstdev(lengths)}
        | {"compressibility": len(content) / len(zlib.compress(content, 1))},
        abs=1e-6,
    )


def test_a_pipe_among_the_files_has_no_features_and_is_not_waited_for(tmp_path):
    subprocess.run(["mkfifo", tmp_path / "pipe"], check=True)
    (tmp_path / "list").write_text("pipe\ngone\n")
    task = command_task(Settings(algorithms={"a": "cat"}, files_from="list"), tmp_path)
    assert [task.features(name)["digits"] for name in task.instances] == [None, None]


@pytest.mark.parametrize("count", [64, 1500])
def test_the_first_files_that_are_taken_cover_every_family(tmp_path, count):
    for number in range(count):
        (tmp_path / f"{number:04}").write_bytes(bytes(4 ** (4 * number // count)))
    instances = FixedSet(command_task(Settings(algorithms={"a": "cat"}, files="."), tmp_path))
    shard = range(1, count, 2) if count < 100 else range(count)
    taken = order.starting_with(order.first_places(instances, shard), shard)
    assert sorted(taken) == list(shard)
    families = [math.floor(4 * position / count) for position in taken[:16]]
    assert all(3 <= families.count(family) <= 5 for family in range(4))
