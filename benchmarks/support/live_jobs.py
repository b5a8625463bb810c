"""Live jobs, as a user would write them: interchangeable functions, and a seeded list of calls.

`JOBS[name](seed)` makes one. Those in `HELD_OUT` are for checking a policy, never for tuning it.
Inputs are views or come from a pool, to keep memory small.
"""

import heapq
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, signal, sparse, spatial
from scipy.sparse import linalg as sparse_linalg

Call = tuple[tuple[Any, ...], dict[str, Any]]


class Job(NamedTuple):
    functions: dict[str, Callable[..., Any]]
    calls: list[Call]


def check_agreement(job: Job, calls: int = 50) -> None:
    for args, kwargs in job.calls[:calls]:
        first, *others = (function(*args, **kwargs) for function in job.functions.values())
        for other in others:
            np.testing.assert_allclose(other, first, rtol=1e-6, atol=1e-6)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> int:
    return round(low * (high / low) ** rng.random())


def window(rng: np.random.Generator, pool: Any, length: int) -> Any:
    start = rng.integers(len(pool) - length + 1)
    return pool[start : start + length]


def drawn_from(rng: np.random.Generator, pool: list[Call], count: int) -> list[Call]:
    return [pool[index] for index in rng.integers(len(pool), size=count)]


def convolution(seed: int) -> Job:
    rng = np.random.default_rng(seed)
    samples, calls = rng.standard_normal(200_000), []
    for _ in range(6000):
        length = log_uniform(rng, 200, 60_000)
        taps = log_uniform(rng, 3, min(length, 4000))
        calls.append(((window(rng, samples, length), window(rng, samples, taps)), {}))
    functions = {"direct": np.convolve, "fft": signal.fftconvolve, "overlap-add": signal.oaconvolve}
    return Job(functions, calls)


def neighbours(seed: int) -> Job:
    """The index of the point that is nearest to each query."""

    def all_distances(points, queries):
        return spatial.distance.cdist(queries, points, "sqeuclidean").argmin(axis=1)

    def matrix_product(points, queries):
        return (np.einsum("ij,ij->i", points, points) - 2 * queries @ points.T).argmin(axis=1)

    def kd_tree(points, queries):
        return spatial.KDTree(points).query(queries)[1]

    rng = np.random.default_rng(seed)
    clouds, calls = [rng.random((10_000, width)) for width in (2, 3, 8, 16)], []
    for _ in range(2000):
        points, queries = np.split(clouds[rng.integers(len(clouds))], 2)
        sizes = log_uniform(rng, 200, 4000), log_uniform(rng, 4, 2000)
        calls.append(((window(rng, points, sizes[0]), window(rng, queries, sizes[1])), {}))
    return Job({"cdist": all_distances, "product": matrix_product, "kd-tree": kd_tree}, calls)


def einsum(seed: int) -> Job:
    def optimised(subscripts, *operands):
        return np.einsum(subscripts, *operands, optimize=True)

    largest_axis = {
        "ij,jk->ik": 570,
        "ij,ij->i": 1000,
        "bij,bjk->bik": 90,
        "ij,jk,kl->il": 40,
        "bi,ij,bj->b": 150,
        "ijk,k->ij": 100,
    }
    rng = np.random.default_rng(seed)
    numbers, calls = rng.standard_normal(1_000_000), []
    for subscripts in rng.choice(list(largest_axis), 20_000).tolist():
        axes = {axis: log_uniform(rng, 4, largest_axis[subscripts]) for axis in "bijkl"}
        shapes = [[axes[axis] for axis in term] for term in subscripts.split("->")[0].split(",")]
        operands = [window(rng, numbers, np.prod(shape)).reshape(shape) for shape in shapes]
        calls.append(((subscripts, *operands), {}))
    return Job({"plain": np.einsum, "optimised": optimised}, calls)


def sparse_solves(seed: int) -> Job:
    """Positive definite systems: the shifted Laplacians of chains, grids and random graphs."""

    def cholesky(matrix, b):
        return linalg.cho_solve(linalg.cho_factor(matrix.toarray()), b)

    def conjugate_gradients(matrix, b):
        return sparse_linalg.cg(matrix, b, rtol=1e-9)[0]

    rng, pool = np.random.default_rng(seed), []
    for _ in range(400):
        size, kind = log_uniform(rng, 20, 600), rng.choice(["chain", "grid", "random"])
        if kind == "random":
            edges = sparse.random(size, size, density=3 / size, random_state=rng)
        else:
            offsets = [1] if kind == "chain" else [1, round(size**0.5)]
            edges = sparse.diags([1.0] * len(offsets), offsets, shape=(size, size))
        matrix = sparse.csgraph.laplacian(edges + edges.T) + 0.05 * sparse.identity(size)
        pool.append(((sparse.csc_array(matrix), rng.standard_normal(size)), {}))
    functions = {"superlu": sparse_linalg.spsolve, "cholesky": cholesky, "cg": conjugate_gradients}
    return Job(functions, drawn_from(rng, pool, 4000))


def group_by(seed: int) -> Job:
    """The sum of the values of each key that occurs, in the keys' order."""

    def with_pandas(keys, values, *, key_range):
        return pd.Series(values).groupby(keys).sum().to_numpy()

    def by_counting(keys, values, *, key_range):
        return np.bincount(keys, values, key_range)[np.bincount(keys, minlength=key_range) > 0]

    def by_sorting(keys, values, *, key_range):
        return np.bincount(np.unique(keys, return_inverse=True)[1], values)

    rng = np.random.default_rng(seed)
    columns = [(4**power, rng.integers(4**power, size=100_000)) for power in range(2, 11)]
    values, calls = rng.standard_normal(100_000), []
    for _ in range(10_000):
        (key_range, keys), rows = columns[rng.integers(len(columns))], log_uniform(rng, 100, 50_000)
        args = window(rng, keys, rows), window(rng, values, rows)
        calls.append((args, {"key_range": key_range}))
    return Job({"pandas": with_pandas, "bincount": by_counting, "unique": by_sorting}, calls)


def clear_winner(seed: int) -> Job:
    """Inner products of about 20 µs. There is nothing to gain, so all that shows is overhead."""
    rng = np.random.default_rng(seed)
    numbers, calls = rng.standard_normal(400_000), []
    for length in rng.integers(60_000, 140_000, 20_000):
        calls.append(((window(rng, numbers, length), window(rng, numbers, length)), {}))
    functions = {
        "multiply and sum": lambda a, b: (a * b).sum(),
        "dot": np.dot,
        "running sum": lambda a, b: (a * b).cumsum()[-1],
    }
    return Job(functions, calls)


def smallest(seed: int) -> Job:
    """Held out. The k smallest of a list, in order."""

    def partition(values, k):
        return np.sort(np.partition(values, k - 1)[:k]).tolist()

    rng, calls = np.random.default_rng(seed), []
    lists = [rng.random(log_uniform(rng, 20, 20_000)).tolist() for _ in range(300)]
    for index in rng.integers(len(lists), size=20_000):
        k = min(len(lists[index]), int(rng.choice([1, 3, 10, 100, 1000])))
        calls.append(((lists[index],), {"k": k}))
    functions = {
        "sort": lambda values, k: sorted(values)[:k],
        "heap": lambda values, k: heapq.nsmallest(k, values),
        "partition": partition,
    }
    return Job(functions, calls)


def keywords(seed: int) -> Job:
    """Held out. How many of the keywords occur in a text."""

    def by_searching(text, wanted):
        padded = f" {text} "
        return sum(f" {word} " in padded for word in wanted)

    def by_splitting(text, wanted):
        return len(set(wanted).intersection(text.split()))

    rng, letters = np.random.default_rng(seed), list("abcdefghijklmnopqrstuvwxyz")
    words = sorted({"".join(rng.choice(letters, rng.integers(3, 10))) for _ in range(20_000)})
    texts = [
        " ".join(words[i] for i in rng.integers(len(words), size=log_uniform(rng, 100, 30_000)))
        for _ in range(200)
    ]
    calls = [
        ((texts[index], window(rng, words, log_uniform(rng, 1, 100))), {})
        for index in rng.integers(len(texts), size=5000)
    ]
    return Job({"search": by_searching, "split": by_splitting}, calls)


JOBS: dict[str, Callable[[int], Job]] = {
    "convolution": convolution,
    "neighbours": neighbours,
    "einsum": einsum,
    "sparse-solves": sparse_solves,
    "group-by": group_by,
    "clear-winner": clear_winner,
    "smallest": smallest,
    "keywords": keywords,
}
HELD_OUT = ("smallest", "keywords")
