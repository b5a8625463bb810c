"""Four real SAT solvers on generated formulas of five families. Needs the `examples` extra.

yielory audit examples/sat.py
yielory up examples/sat.py --islands 2
"""

import numpy as np
from pysat.examples.genhard import GT, PHP
from pysat.solvers import Solver

from yielory import Task


def random_3sat(rng):
    n = rng.integers(120, 170)
    variables = rng.random((int(4.26 * n), n)).argsort()[:, :3] + 1
    return (variables * rng.choice([-1, 1], variables.shape)).tolist()


def colouring(rng):
    n, colours = int(rng.integers(60, 90)), range(1, 5)
    edges = (4 * rng.random((int(4.3 * n), n)).argsort()[:, :2]).tolist()
    apart = [[-a - colour, -b - colour] for a, b in edges for colour in colours]
    return [[4 * node + colour for colour in colours] for node in range(n)] + apart


def parity(rng):
    """The same bits, added in two orders, are said to give different sums."""
    n = last = int(rng.integers(17, 24))
    clauses = []
    for sign in (1, -1):
        a, *rest = (rng.permutation(n) + 1).tolist()
        for b in rest:
            last += 1
            clauses += [[-a, -b, -last], [a, b, -last], [a, -b, last], [-a, b, last]]
            a = last
        clauses.append([sign * a])
    return clauses


def pigeonhole(rng):
    clauses = PHP(7).clauses
    return [clauses[place] for place in rng.permutation(len(clauses))]


def ordering(rng):
    return GT(int(rng.integers(15, 22))).clauses


FAMILIES = [random_3sat, colouring, parity, pigeonhole, ordering]


class Formulas:
    """A fixed set of instances, each made when it is asked for."""

    def __len__(self):
        return 400

    def __getitem__(self, number):
        rng = np.random.default_rng(range(len(self))[number])
        family = rng.choice(FAMILIES)
        # Plain data, so that a new worker has only the solvers to import, and not this file.
        return {"family": family.__name__, "clauses": family(rng)}


def solver(name):
    def solve(formula):
        with Solver(name=name, bootstrap_with=formula["clauses"]) as engine:
            return engine.get_model() if engine.solve() else "unsatisfiable"

    return solve


def features(formula):
    lengths = list(map(len, formula["clauses"]))
    return {"clauses": len(lengths), "length": np.mean(lengths), "longest": max(lengths)}


def verify(run):
    model = set(run.value)
    return run.value == "unsatisfiable" or all(map(model.intersection, run.args[0]["clauses"]))


task = Task(
    {name: solver(name) for name in ("cadical195", "glucose4", "maplesat", "minisat22")},
    Formulas(),
    features=features,
    verify=verify,
    timeout=5,
    group=lambda formula: formula["family"],
)
