"""Small instances for real solvers, and the means to run one program on one of them."""

import random
import shutil

import pytest

from yielory.islands.tasks.programs.settings import Settings
from yielory.islands.tasks.programs.task import command_task


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def with_solver(command, *values):
    return pytest.param(command, *values, marks=needs(command.split()[0]))


def clauses(variables, count, weight=""):
    rng = random.Random(1)
    chosen = (rng.sample(range(1, variables + 1), 3) for _ in range(count))
    lines = (" ".join(str(v * rng.choice([-1, 1])) for v in clause) for clause in chosen)
    return "".join(f"{weight}{line} 0\n" for line in lines)


def knapsack(items=150, constraints=25):
    rng = random.Random(1)
    rows = [[rng.randint(1, 1000) for _ in range(items)] for _ in range(constraints)]
    gains = [sum(column) // constraints + rng.randint(1, 500) for column in zip(*rows, strict=True)]
    lines = ["Minimize", "loss:", *(f" - {gain} x{j}" for j, gain in enumerate(gains))]
    lines.append("Subject To")
    for i, row in enumerate(rows):
        lines += [f"c{i}:", *(f" + {w} x{j}" for j, w in enumerate(row)), f" <= {sum(row) // 4}"]
    return "\n".join([*lines, "Binary", *(f" x{j}" for j in range(items)), "End\n"])


INTEGERS = "; factors\n(set-logic QF_NIA)\n(declare-const x Int)\n(declare-const y Int)\n"
INSTANCES = {
    "sat": "c a comment\np cnf 3 2\n1 2 0\n-1 3 0\n",
    "unsat": "p cnf 1 2\n1 0\n-1 0\n",
    "hard": "p cnf 600 2560\n" + clauses(600, 2560),
    "true.qdimacs": "p cnf 2 2\na 1 0\ne 2 0\n1 2 0\n-1 -2 0\n",
    "false.qdimacs": "p cnf 2 2\ne 2 0\na 1 0\n1 2 0\n-1 -2 0\n",
    "easy.wcnf": "p wcnf 2 3 10\n10 1 2 0\n3 -1 0\n4 -2 0\n",
    "none.wcnf": "p wcnf 1 3 10\n10 1 0\n10 -1 0\n4 1 0\n",
    "hard.wcnf": "p wcnf 200 2000 9999\n" + clauses(200, 2000, "1 "),
    "headless": "c since 2022\n3 -1 0\nh 1 2 0\n",
    "sat.smt2": INTEGERS + "(assert (and (> x 1) (> y 1) (= (* x y) 221)))\n(check-sat)\n",
    "unsat.smt2": INTEGERS + "(assert (< x x))\n(check-sat)\n(get-model)\n",
    "typo.smt2": INTEGERS + "(assert (< z z))\n(check-sat)\n",
    "pack.lp": knapsack(),
    "text": "hello\n",
}


def attempt(folder, command, file="text", limit=60, **settings):
    """A script in a list is run by the shell. The run's value is the file of its answer."""
    if file in INSTANCES:
        (folder / file).write_text(INSTANCES[file])
    command = ["sh", "-c", *command] if isinstance(command, list) else command
    given = Settings(algorithms={"a": command}, files=[file], timeout=limit, **settings)
    program = command_task(given, folder).algorithms["a"]
    try:
        run = program.run("a", (file,), {}, limit)
        run.value = run.value and run.value.store(folder / "kept")
        return run
    finally:
        program.close()
