from itertools import count, pairwise

from yielory import Task
from yielory.islands.policies import make_policy
from yielory.islands.policies.paper import DIVERGENT, EXTRINSIC
from yielory.islands.tasks import sorting
from yielory.scripts.reproduce.simulate import simulate


def choices(log):
    return [episode.solution.runs[0].algorithm for episode in log.episodes]


def inputs(log):
    return [episode.solution.runs[0].args[0] for episode in log.episodes]


def costed(instances, repertoires=(), **costs):
    return Task(costs, instances, cost=lambda run: run.value, repertoires=repertoires)


def test_a_seed_fixes_the_run_and_every_policy_gets_the_same_inputs():
    def run(policy, seed):
        return simulate(sorting.build(), [policy] * 2, 120, seed=seed)

    first, again, greedy, other = (
        run("paper", 1),
        run("paper", 1),
        run("greedy", 1),
        run("paper", 2),
    )
    assert [*map(choices, first)] == [*map(choices, again)]
    assert [*map(inputs, first)] == [*map(inputs, greedy)]
    assert inputs(first[1]) != inputs(first[0]) != inputs(other[0])


def test_the_cia_logs_every_switch_at_its_episode_with_its_reason():
    logs = simulate(sorting.build(), ["greedy"] * 3, 60, g_island=1)
    for log in logs:
        changes = [
            (number, before, after)
            for number, (before, after) in enumerate(pairwise(choices(log)), start=2)
            if before != after
        ]
        assert [(s.episode, s.previous, s.algorithm) for s in log.switches] == changes
    assert len(logs[1].switches) > 10
    assert all(switch.text.startswith(DIVERGENT) for switch in logs[1].switches)


def test_a_stalled_island_imports_the_leaders_algorithm():
    # Credits of 100 and then 50 on the first island level off in its sixth episode.
    task = costed(lambda rng: count(), [["a"], ["b"]], a=lambda i: 2 if i else 1, b=lambda i: 7)
    stalled, steady = simulate(task, [make_policy("paper", y_min=1) for _ in range(2)], 10)
    assert choices(stalled) == ["a"] * 6 + ["b"] * 4
    assert stalled.switches[0].text.startswith(EXTRINSIC)
    assert choices(steady) == ["b"] * 10


def test_every_island_reads_the_round_that_has_just_ended():
    task = costed(lambda rng: count(), a=lambda i: 1 + i, b=lambda i: 1)
    policies = [make_policy("greedy", first=name) for name in "aab"]
    logs = simulate(task, policies, 3, g_island=2)
    assert [choices(log) for log in logs[:2]] == [["a", "a", "b"]] * 2


def test_a_fixed_set_of_instances_is_shared_out():
    logs = simulate(costed(range(1, 8), a=lambda i: i), ["paper"] * 3, 1000)
    assert [*map(inputs, logs)] == [[1, 4, 7], [2, 5], [3, 6]]
