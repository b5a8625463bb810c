import numpy as np
import pytest

from yielory.kernels.learner import Learner
from yielory.kernels.plan import DETERMINISTIC, HEAP, STATES, Plan, fixed_plan
from yielory.scripts.reproduce import selection, textbook
from yielory.scripts.reproduce.experiment import ExperimentSize, reproduce


def test_the_textbook_algorithms_select_under_any_plan():
    rng = np.random.default_rng(0)
    mixed = Plan(rng.choice([HEAP, DETERMINISTIC, DETERMINISTIC], STATES))
    for size in [*range(1, 60), 1_000]:
        for values in (rng.normal(size=size), rng.integers(4, size=size).astype(float)):
            for plan in (fixed_plan("heap"), fixed_plan("deterministic"), mixed):
                ranks = range(0, size, 1 + size // 100)
                found = [textbook.select(values.copy(), rank, plan) for rank in ranks]
                assert found == np.sort(values)[ranks].tolist()


def test_only_the_chain_of_large_subproblems_is_journalled():
    explorer = Plan(fixed_plan("deterministic").greedy, journal=True)
    textbook.select(np.random.default_rng(0).random(10_000), 1_234, explorer)
    states, sizes, _, _, next_states, left = zip(*explorer.take_journal(), strict=True)
    assert sizes == (10_000, *left[:-1])
    assert states[1:] == next_states[:-1]
    assert left[-1] == 0
    assert all(after <= 0.7 * size + 6 for size, after in zip(sizes, left, strict=True))
    assert Learner().learn(explorer) == 0


def test_the_best_cut_offs_are_where_the_curves_cross():
    heap = np.where((selection.RANKS < 300) | (selection.RANKS >= 9_900), 1.0, 3.0)[None]
    assert selection.best_cut_offs(heap, np.full_like(heap, 2.0)) == (300, 100)
    assert selection.best_cut_offs(heap, np.full_like(heap, 0.5)) == (0, 0)
    assert (selection.uses_heap(300, 100) == (heap[0] == 1)).all()


def test_the_experiment(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.setattr(selection, "TRAINING_INPUTS", 1_000)
    monkeypatch.setattr(selection, "REPEATS", 3)
    _, record = reproduce("selection", ExperimentSize(seed_count=2), tmp_path)
    for key in ("times", "vectorised"):
        times = {name: row["µs"]["mean"] for name, row in record["tables"][key].items()}
        assert list(times)[-2:] == [selection.HYBRID, selection.KERNEL]
        # True by construction, however noisy the machine.
        rules = (selection.HEAP_ONLY, selection.DETERMINISTIC_ONLY, selection.PUBLISHED)
        assert 0 < times[selection.BEST] <= min(times[name] for name in rules) * (1 + 1e-9)
    assert {path.name for path in tmp_path.glob("*.png")} == {
        "selection-times.png",
        "selection-policy.png",
    }
