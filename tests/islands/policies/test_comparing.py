"""Objectives that differ far more between instances than between algorithms."""

import random

import pytest
from user_files import results

from yielory import LocalCIA, Selector

EXCESS = {"bad": 1.5, "fair": 1.1, "exact": 1.0}


def play(excess, optimum, episodes, seed=0, islands=1):
    """Returns each answer's excess, the number of runs, and the CIA's summary."""
    rng, cia, runs = random.Random(seed), LocalCIA(), []

    def algorithm(name):
        return lambda kind, best: runs.append(name) or best + abs(best) * (excess(name, kind) - 1)

    selectors = [
        Selector(
            {name: algorithm(name) for name in rng.sample(list(EXCESS), 3)},
            features=lambda kind, best: {"kind": kind},
            cost=lambda run: run.value,
            compare=True,
            cia=cia,
        )
        for _ in range(islands)
    ]
    optima = [optimum(rng) for _ in range(episodes)]
    answers = []
    for number, best in enumerate(optima):
        answers.append((selector := selectors[number % islands])(rng.choice("xy"), best))
        selector.sync()
    for selector in selectors:
        selector.close()
    assert cia.status().cost == pytest.approx(sum(answers))
    assert (cia.status().episodes, cia.status().unsolved) == (episodes, 0)
    return [a / b for a, b in zip(answers, optima, strict=True)], len(runs), cia.status()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("seed", range(4))
def test_the_exact_solver_is_found_and_then_runs_alone(seed, sign):
    def optimum(rng):
        return sign * 10 ** rng.uniform(0, 7)

    ratios, runs, status = play(lambda name, _: EXCESS[name], optimum, 120, seed, 1 + seed % 2)
    assert ratios == [1.0] * 120 and runs < 165
    assert status.best == "exact"
    excess = {name: a.expected_cost / (status.cost / 120) for name, a in status.algorithms.items()}
    assert excess == pytest.approx({n: 1 + sign * (x - 1) for n, x in EXCESS.items()}, rel=0.05)


def test_the_winner_may_depend_on_the_instance_and_a_tie_ends_too():
    def optimum(rng):
        return 10 ** rng.uniform(0, 7)

    winners = {"x": "bad", "y": "fair"}
    ratios, runs, _ = play(lambda name, kind: 1.0 if name == winners[kind] else 1.02, optimum, 200)
    assert ratios.count(1.0) >= 198 and runs < 280
    assert play(lambda *_: 1.0, optimum, 200)[1] < 280


def test_programs_with_an_objective_are_compared_and_the_best_answer_is_stored(commands):
    (commands.folder / "in").mkdir()
    rng = random.Random(0)
    optima = {f"in/{n}.txt": 10 * round(10 ** rng.uniform(0, 6)) for n in range(40)}
    for name, optimum in optima.items():
        (commands.folder / name).write_text(f"{optimum}\n")
    algorithms = [
        f"--algo={name}=awk '{{printf \"o %d\\n\", $1 * {round(10 * excess)} / 10}}'"
        for name, excess in EXCESS.items()
    ]
    summary = commands.json("run", *algorithms, "--cost=o", "--islands=2", "--out=out", "in")
    assert (summary["best"], summary["cost"]) == ("exact", sum(optima.values()))
    for name, row in results(commands.folder).items():
        assert (row["algorithm"], float(row["cost"])) == ("exact", optima[name])
        assert (commands.folder / "out" / row["answer_file"]).read_text() == f"o {optima[name]}\n"
