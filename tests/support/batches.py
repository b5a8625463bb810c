"""Messages made by hand, for testing the CIA without islands."""

import math

import numpy as np

from yielory.protocol.messages import Batch, Hello, TaskInfo
from yielory.protocol.runs import FIRST, LAST, OK, ROW, SWITCH, Runs, positional_names


def hello(island="one", task="job", repertoire=("a", "b"), **fields):
    info = task if isinstance(task, TaskInfo) else TaskInfo(task)
    fields = {"stream": f"{island}-stream", "owner": island} | fields
    return Hello(island=island, task=info, repertoire=repertoire, **fields)


def runs(algorithms, costs, outcomes=OK, features=None, credit=math.nan, yielons=math.nan):
    """One single-attempt episode for each entry of `algorithms`."""
    names, numbers = np.unique(np.asarray(algorithms), return_inverse=True)
    rows = np.zeros(len(numbers), ROW)
    rows["algorithm"], rows["outcome"] = numbers, outcomes
    rows["cost"] = rows["seconds"] = costs
    rows["credit"], rows["yielons"] = credit, yielons
    rows["flags"] = FIRST | LAST
    rows["flags"][1:][numbers[1:] != numbers[:-1]] |= SWITCH
    features = (
        np.zeros((len(rows), 0)) if features is None else np.reshape(features, (len(rows), -1))
    )
    return Runs(
        algorithms=tuple(names.tolist()),
        reasons=("a reason",),
        feature_names=positional_names(features.shape[1]),
        packed_rows=rows.tobytes(),
        packed_features=features.astype("<f4").tobytes(),
    )


def batch(number, algorithms, costs, island="one", **columns):
    return Batch(f"{island}-stream", number, 0.0, runs(algorithms, costs, **columns))
