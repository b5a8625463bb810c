"""A tree that imitates a policy's model of costs."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from yielory.islands.policies import Policy
from yielory.islands.policies.beliefs import Beliefs, Floats
from yielory.islands.selector.learned.similar import similar_instances
from yielory.protocol.rules.table import Leaf, Limits, fit_tree
from yielory.protocol.rules.tree import Tree
from yielory.protocol.runs import condition_name

_RUNS_TO_TELL, _ENOUGH_RUNS = 5, 200  # for each algorithm on average, or else in all


class Detail(NamedTuple):
    instances: int  # on which the model is asked
    limits: Limits


# For an export, the top of a report, and a `repr`.
FULL = Detail(8000, Limits(leaves=40, longest_term=4, price=0.0002))
MAIN = Detail(2000, Limits(leaves=6, longest_term=2, price=0.003))
BRIEF = Detail(300, Limits(leaves=4, longest_term=2, price=0.003))


class Rules(NamedTuple):
    algorithms: list[str]  # the columns of `costs`
    tree: Tree[Leaf]
    # A row per instance: first those that the policy remembers, then made-up ones like them.
    features: Floats
    costs: Floats  # infinite where an algorithm does not apply
    counts: Floats  # how often each is remembered, so 0 for the latter

    def rankings(self) -> Tree[list[str]]:
        return self.tree.map(lambda leaf: [self.algorithms[column] for column in leaf.ranking])


def is_too_soon(beliefs: Beliefs) -> bool:
    runs = sum(record.remembered for record in beliefs.records.values())
    needed = min(_RUNS_TO_TELL * len(beliefs.algorithms), _ENOUGH_RUNS)
    return len(beliefs.records) > 1 and (len(beliefs.algorithms) < 2 or runs < needed)


def current_algorithm(policy: Policy) -> str | None:
    """Of a policy such as `paper`, which runs one algorithm whatever the instance."""
    name = policy.explain(()).get("algorithm")
    return name if name in (*policy.held, *policy.importable) else None


def fit_rules(beliefs: Beliefs, names: Sequence[str], detail: Detail) -> Rules | None:
    """None if no algorithm has run. The same beliefs always give the same rules."""
    if not beliefs.algorithms:
        return None
    rng, instances = np.random.default_rng(0), beliefs.instances
    distinct = Counter(row.tobytes() for row in instances[rng.permutation(len(instances))])
    kept = list(distinct)[: detail.instances]
    counts = np.array([distinct[row] for row in kept], float)
    seen = np.frombuffer(b"".join(kept)).reshape(len(kept), instances.shape[1])
    with np.errstate(all="ignore"):
        features = np.vstack([seen, similar_instances(seen, detail.instances - len(seen), rng)])
        costs = np.nan_to_num(beliefs.price(features), nan=1e300).clip(1e-300, 1e300)
    applies = np.ones(costs.shape, bool)
    columns = dict(zip(names, features.T, strict=False))
    for place, algorithm in enumerate(beliefs.algorithms):
        applies[:, place] = columns.get(condition_name(algorithm), 1) != 0
    # Where none applies, the instance was solved by one that has since been removed.
    costs[~applies & applies.any(axis=1, keepdims=True)] = np.inf
    # The remembered instances weigh as much as all the made-up ones.
    added = len(features) - len(seen)
    weights = np.concatenate([counts, np.full(added, counts.sum() / max(added, 1))])
    # One that is far costlier than any real one must not outweigh those.
    least = costs.min(axis=1)
    weights *= np.minimum(1.0, least[: len(seen)].max() / least)
    tree = fit_tree(names, features, costs, weights, detail.limits)
    counts = np.pad(counts, (0, added))
    return Rules(beliefs.algorithms, tree, features, costs + beliefs.origin, counts)
