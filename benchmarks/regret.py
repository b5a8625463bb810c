"""Regret on recorded solver runs, beside river, MABWiser and Vowpal Wabbit.

    python benchmarks/regret.py FOLDER_OF_ASLIB_SCENARIOS

docs/policies.md gives the rules. Nothing here is timed, so a busy machine gives the same figures.
The peers are slow, so their results are kept in the user's cache folder.
"""

import hashlib
import inspect
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import click
import numpy as np
from platformdirs import user_cache_path
from support import pausing, regret_peers
from support.regret_peers import PEERS, Floats

from yielory import LocalCIA, Selector
from yielory.islands.tasks.traces.aslib import read_aslib

PENALTY = 10.0
SYNC_EVERY = 16
DRIFT_BLOCKS = 16
PEER_SLICES = (1 / 2, 1 / 4, 1 / 8, 1 / 8)


@dataclass(frozen=True)
class Rules:
    islands: int
    handover: bool = False
    g_island: bool = False
    pauses: bool = False


# A title, Yielory's rules, the peers' rules.
COMPARISONS = (
    ("Defaults (handover), 4 islands, against 4 independent peers", Rules(4, True), Rules(4)),
    ("One run per instance, 4 islands, against 4 independent peers", Rules(4), Rules(4)),
    ("One run per instance, 1 island", Rules(1), Rules(1)),
    ("Handover on both sides, 1 island", Rules(1, True), Rules(1, True)),
)
WITH_G_ISLAND = (
    ("Handover, 4 islands, one a G-Island", Rules(4, True, True), Rules(4)),
    ("One run per instance, 4 islands, one a G-Island", Rules(4, False, True), Rules(4)),
)
WITH_PAUSING = (("Handover with pausing, 1 island", Rules(1, True, pauses=True), Rules(1, True)),)


@dataclass(frozen=True)
class Stream:
    """A scenario's instances in one order."""

    features: Floats
    costs: Floats  # PAR10 seconds, by instance and algorithm
    cutoff: float
    seed: int

    def regret(self, total: float) -> float:
        oracle = self.costs.min(axis=1).sum()
        return float((total - oracle) / (self.costs.sum(axis=0).min() - oracle))


def streams(folder: Path, seeds: int) -> Iterator[tuple[str, list[Stream]]]:
    for description in sorted(folder.glob("*/description.txt")):
        trace = read_aslib(description.parent, every_step=True)
        if trace.cutoff is None:
            continue
        by_name = np.argsort(trace.instances)
        for order in ("shuffled", "drifting"):
            group = []
            for seed in range(seeds):
                rng = np.random.default_rng(seed)
                blocks = np.array_split(
                    by_name, DRIFT_BLOCKS if order == "drifting" else len(by_name)
                )
                rows = np.concatenate([blocks[block] for block in rng.permutation(len(blocks))])
                # Nobody may profit from where the best algorithm happens to be listed.
                costs = trace.costs[rows][:, rng.permutation(len(trace.algorithms))]
                group.append(Stream(trace.features[rows].astype(float), costs, trace.cutoff, seed))
            yield f"{description.parent.name}, {order}", group


def solve(selector: Selector, features: Floats, costs: Floats) -> tuple[float, bool]:
    """The seconds spent on one instance, and whether it was solved."""
    choice, spent, solved = selector.ask(features), 0.0, False
    while choice:
        needed = float(costs[int(choice.algorithm)])
        solved, seconds = needed <= choice.limit, min(needed, choice.limit)
        spent += seconds
        choice = selector.tell(choice, seconds, timed_out=not solved)
    return spent, solved


def play_yielory(stream: Stream, rules: Rules) -> tuple[float, float]:
    """Regret, and switches per instance."""
    cia = LocalCIA() if rules.islands > 1 else None
    selectors = [
        Selector(
            [str(number) for number in range(stream.costs.shape[1])],
            timeout=stream.cutoff,
            handover=rules.handover,
            policy=pausing.Pausing() if rules.pauses else "adaptive",
            cia=cia,
            g_island=rules.g_island and island == 1,
            seed=stream.seed * rules.islands + island,
        )
        for island in range(rules.islands)
    ]
    total = 0.0
    for step, (features, costs) in enumerate(zip(stream.features, stream.costs, strict=True)):
        selector = selectors[step % rules.islands]
        spent, solved = (pausing.solve if rules.pauses else solve)(selector, features, costs)
        total += spent if solved else PENALTY * stream.cutoff
        if cia and (step + 1) % SYNC_EVERY == 0:
            for selector in selectors + selectors[:-1]:  # so that the first hears the last
                selector.sync()
    for selector in selectors:
        selector.close()
    return stream.regret(total), sum(s.switches for s in selectors) / len(stream.costs)


def play_peer(name: str, stream: Stream, rules: Rules) -> tuple[float, float]:
    contexts, shares = regret_peers.scaled(stream.features), PEER_SLICES if rules.handover else (1,)
    peers = [
        PEERS[name](stream.costs.shape[1], contexts.shape[1], stream.seed * rules.islands + island)
        for island in range(rules.islands)
    ]
    total, firsts = 0.0, []
    for step, (context, costs) in enumerate(
        zip(contexts, stream.costs / stream.cutoff, strict=True)
    ):
        peer, spent = peers[step % rules.islands], 0.0
        ranked = peer.rank(context, len(shares))
        firsts.append(ranked[0])
        for algorithm, share in zip(ranked, shares, strict=False):
            solved = costs[algorithm] <= share
            peer.learn(context, algorithm, costs[algorithm] if solved else PENALTY)
            spent += min(costs[algorithm], share)
            if solved:
                break
        total += spent if solved else PENALTY
    switches = np.not_equal(firsts[rules.islands :], firsts[: -rules.islands]).sum()
    return stream.regret(total * stream.cutoff), float(switches / len(firsts))


def cached_peer(name: str, stream: Stream, rules: Rules) -> tuple[float, float]:
    code = inspect.getsource(regret_peers) + inspect.getsource(play_peer)
    recipe = f"{name} {version(name)} {rules.islands} {rules.handover} {stream.seed} {code}"
    digest = hashlib.sha256(recipe.encode() + stream.features.tobytes() + stream.costs.tobytes())
    path = user_cache_path("yielory") / "regret" / digest.hexdigest()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(play_peer(name, stream, rules)))
    regret, switches = json.loads(path.read_text())
    return regret, switches


def overall(results: Floats) -> tuple[float, float]:
    """From results by scenario and order: the geometric mean regret, and the mean switch rate."""
    return float(np.exp(np.log(results[:, 0]).mean())), float(results[:, 1].mean())


def line(*cells: object) -> None:
    click.echo(f"| {' | '.join(map(str, cells))} |")


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seeds", type=click.IntRange(1), default=5, show_default=True)
@click.option("--g-island", is_flag=True, help="Also measure what a G-Island buys.")
@click.option("--pausing", "pauses", is_flag=True, help="Also measure what pausing runs would buy.")
@click.option("--no-peers", is_flag=True, help="Measure only Yielory, which is much quicker.")
def main(folder: Path, seeds: int, g_island: bool, pauses: bool, no_peers: bool) -> None:
    groups = dict(streams(folder, seeds))
    if not groups:
        raise click.ClickException(f"{folder} holds no ASlib scenario with a cutoff")
    comparisons = COMPARISONS + WITH_G_ISLAND * g_island + WITH_PAUSING * pauses

    def play_all(play: Callable[[Stream], tuple[float, float]]) -> Floats:
        return np.array([[play(stream) for stream in g] for g in groups.values()]).mean(axis=1)

    if no_peers:
        click.echo("| Setting | Yielory | Switch rate |\n| --- | ---: | ---: |")
        for title, ours, _ in comparisons:
            regret, switches = overall(play_all(partial(play_yielory, rules=ours)))
            line(title, f"{regret:.3f}", f"{switches:.2f}")
        return
    line("Setting", "Yielory", *PEERS, "Yielory / best peer", "Switch rates")
    line("---", *["---:"] * (3 + len(PEERS)))
    details = []
    for title, ours, theirs in comparisons:
        mine = play_all(partial(play_yielory, rules=ours))
        peers = [play_all(partial(cached_peer, name, rules=theirs)) for name in PEERS]
        best = min(peers, key=overall)
        (regret, switches), (their_regret, their_switches) = overall(mine), overall(best)
        line(
            title,
            f"{regret:.3f}",
            *(f"{overall(peer)[0]:.3f}" for peer in peers),
            f"**{regret / their_regret:.2f}**",
            f"{switches:.2f} / {their_switches:.2f}",
        )
        details.append([f"{a:.2f} / {b:.2f}" for a, b in zip(mine[:, 0], best[:, 0], strict=True)])
    click.echo()
    line("Yielory / best peer", *(f"Row {row + 1}" for row in range(len(details))))
    line("---", *["---:"] * len(details))
    for name, *cells in zip(groups, *details, strict=True):
        line(name, *cells)


if __name__ == "__main__":
    main()
