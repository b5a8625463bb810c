"""An audit in plain words."""

import textwrap

from yielory.protocol.runs import PENALTY_FACTOR
from yielory.scripts.audit.verdict import Audit
from yielory.scripts.text import amount, counted, printable

MAX_ROWS = 12


def render(audit: Audit) -> str:
    times = "twice" if audit.second_run else "once"
    heading = f"{audit.task}: {counted(audit.instances, 'instance')}, each algorithm run {times}"
    paragraphs = [textwrap.fill(printable(text), 96) for text in (_verdict(audit), *_notes(audit))]
    return "\n\n".join([printable(heading), _table(audit), *paragraphs])


def _table(audit: Audit) -> str:
    unit = audit.unit if audit.unit == "s" else ""
    is_timed = audit.unit == unit
    ranked = sorted(audit.algorithms.items(), key=lambda item: item[1].cost)
    measure = "time" if unit else printable(audit.unit) or "cost"
    rows = [("", f"{measure} per instance", "solved", "best on")]
    rows += [
        (f"always {printable(name)}", amount(one.cost, unit), f"{one.solved:.0%}", f"{one.wins:,}")
        for name, one in ranked[:MAX_ROWS]
    ]
    if len(ranked) > MAX_ROWS:
        rows.append((f"({len(ranked) - MAX_ROWS} worse ones are in --json)", "", "", ""))
    choosers = {"oracle, which knows each instance's best": audit.same_run_oracle_cost}
    if audit.second_run:
        choosers["oracle, scored on a second run"] = audit.oracle_cost
    if is_timed:
        choosers["oracle, with features and decisions"] = audit.net_cost
    if audit.replayed == audit.instances:
        choosers["Yielory, learning from nothing"] = audit.learned_cost
    rows += [(label, amount(cost, unit), "", "") for label, cost in choosers.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    )


def _verdict(audit: Audit) -> str:
    best, gain = audit.best, f"{audit.net_gain:.0%}"
    if audit.verdict == "pays":
        return f"Selection pays: choosing well would be {gain} better than always using {best}."
    if audit.verdict == "needs features":
        return (
            f"Selection does not pay as the task stands. Choosing well would be {gain} better than "
            f"always using {best}, but that needs features that tell the instances apart."
        )
    if audit.verdict == "unclear":
        margin = "" if audit.margin is None else f", give or take {audit.margin:.0%}"
        return (
            f"It is too early to say. Choosing well would be {gain} better than always using "
            f"{best}{margin}. Audit more instances."
        )
    if not audit.algorithms[best].solved:
        return "Selection does not pay: no algorithm solved any instance."
    # Name what took most of the gain that an oracle seemed to have.
    noise = audit.oracle_cost - audit.same_run_oracle_cost
    overhead = audit.net_cost - audit.oracle_cost
    losses = {
        "even an oracle would gain little": 0.05 * abs(audit.best_cost),
        "the differences between the algorithms are mostly noise": noise,
        "features and decisions take the time that it would save": overhead,
    }
    apparent_gain = audit.best_cost - audit.same_run_oracle_cost
    reason = max(losses, key=lambda why: min(losses[why], apparent_gain))
    return f"Selection does not pay here: {reason}. Use {best}."


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MAX_ROWS:,} more" if names[MAX_ROWS:] else ""
    return ", ".join(names[:MAX_ROWS]) + more


def _notes(audit: Audit) -> list[str]:
    notes = []
    if audit.verdict == "pays":
        gain = audit.learned_gain
        result = f"did {gain:.0%} better than {audit.best}, learning included."
        if gain < 0:
            loss = f"{-gain:.0%} more than" if gain > -1 else f"{1 - gain:,.1f} times as much as"
            result = f"cost {loss} {audit.best}: learning needs more instances than that to pay."
        notes.append(
            f"Replayed on {counted(audit.replayed, 'instance')}, one island that started from "
            f"nothing {result}"
        )
    spent = f"A decision takes {amount(audit.decision_seconds, 's')}"
    if audit.feature_seconds is not None:
        features = amount(audit.feature_seconds, audit.unit and "s")
        spent += f", and an instance's features {features}"
    notes.append(spent + ("." if audit.unit in ("s", "") else "; the costs above leave that out."))
    if audit.reading:
        roles = (f"{role}: {_listed(names)}" for role, names in audit.reading.items())
        notes.append(f"The table was read with {'; '.join(roles)}.")
    if not audit.unit:
        notes.append(
            "The trace names no unit. Its values are taken as times, and decisions are charged as "
            "if those were seconds. Add --unit to say what they are."
        )
    if any(one.solved < 1 for one in audit.algorithms.values()):
        if audit.cutoff:
            cutoff = amount(audit.cutoff, audit.unit)
            notes.append(f"An unsolved run costs {PENALTY_FACTOR} times the cutoff of {cutoff}.")
        elif audit.unit != "s":
            notes.append("An unsolved run costs as much as the worst solved one.")
    if audit.from_stream:
        notes.append("These are the stream's first instances. If it drifts, audit more of them.")
    if not audit.second_run:
        notes.append("The trace has no second run, so some of the oracle's gain may be luck.")
    notes += [
        f"{name} solved {one.solved:.0%}. Its first failure: {one.failure}"
        for name, one in list(audit.algorithms.items())[:MAX_ROWS]
        if one.failure
    ]
    return notes
