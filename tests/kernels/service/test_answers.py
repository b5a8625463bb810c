"""The client gives what the library gives: values, types, shapes and errors."""

import fcntl
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import msgpack
import numpy as np
import pytest
from strays import wait_until

from yielory import kernels
from yielory.kernels import KernelClient
from yielory.kernels.service import shared_memory
from yielory.protocol.errors import InputError, RefusedError
from yielory.protocol.kernel_messages import (
    MAX_FRAME_BYTES,
    REPLIES,
    REQUESTS,
    Accepted,
    Failure,
    Layout,
    Piece,
    Put,
    Query,
    StoredArray,
)
from yielory.protocol.transport import Connection

RNG = np.random.default_rng(0)
SMALL, LARGE, GRID = RNG.random(101), RNG.random(300_000), RNG.random((6, 5, 40))
GAPS = np.where(SMALL < 0.2, np.nan, SMALL)
TOKEN = "a" * 32
with_seals = pytest.mark.skipif(
    not (hasattr(os, "memfd_create") and hasattr(fcntl, "F_ADD_SEALS")),
    reason="this Python has no sealed memory files",
)


def assert_same(remote, local):
    assert type(remote) is type(local)
    if isinstance(local, tuple):
        for pair in zip(remote, local, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(remote, local, strict=True)
        assert remote.flags.writeable == local.flags.writeable


@pytest.mark.parametrize(
    ("function", "a", "arguments", "keywords"),
    [
        ("select", [3.0, 1.0, 2.0], [-1], {}),
        ("select", 5.0, [0], {}),
        ("select", SMALL, [np.int32(7)], {"algorithm": "heap"}),
        ("select", SMALL.astype(">f8")[::-2], [range(3)], {}),
        ("select", SMALL, [[]], {}),
        ("select", GRID.T, [[[0, 1], [2, 3]]], {"axis": (0, 2)}),
        ("select", LARGE, [RNG.integers(0, 300_000, 200_000)], {}),
        ("select", np.array(["2020-01-02", "NaT", "2019-05-06"], "M8[D]"), [1], {}),
        ("argselect", GRID, [3, np.int64(-1)], {}),
        ("topk", LARGE, [150_000], {}),
        ("topk", GRID, [2, False], {"axis": 1}),
        ("median", GAPS, [], {}),
        ("median", GRID, [[0, 1]], {"keepdims": True}),
        ("nanmedian", GAPS, [], {}),
        ("quantile", LARGE, [[0.5, 0.99]], {"method": "lower"}),
        ("quantile", SMALL, [0.3, None, None, False, "inverted_cdf"], {"weights": SMALL}),
        ("nanquantile", GAPS, [0.9], {}),
        ("quantile", SMALL[:10], [np.float32(0.3)], {"method": "inverted_cdf"}),
        ("percentile", GRID, [[5, 95], 1, None, True, "nearest", True], {}),
        ("nanpercentile", GAPS, [90], {}),
        ("median", [], [], {}),
    ],
)
def test_results_match_on_an_array_and_on_a_handle(client, function, a, arguments, keywords):
    expected = getattr(kernels, function)(a, *arguments, **keywords)
    handle = client.put(a)
    for source in (a, handle):
        assert_same(getattr(client, function)(source, *arguments, **keywords), expected)
    assert client.usage().arrays == 1  # nothing that a call needed in passing is left


@pytest.mark.parametrize(
    ("function", "arguments", "keywords"),
    [
        ("select", [[], 0], {}),
        ("select", [SMALL, 101], {}),
        ("select", [SMALL, 1.5], {}),
        ("select", [SMALL, 0], {"algorithm": "bogus"}),
        ("select", [GRID, [0, 1]], {"axis": 3}),
        ("select", [[1j], 0], {}),
        ("select", [[object()], 0], {}),
        ("median", [[[1], [2, 3]]], {}),
        ("median", [np.ma.masked_less(SMALL, 0.5)], {}),
        ("median", [GRID, 0], {"out": np.empty(3)}),
        ("median", [SMALL], {"colour": 1}),
        ("quantile", [SMALL, 1.5], {}),
        ("percentile", [SMALL, 101], {}),
        ("quantile", [SMALL, 0.5, None, "lower"], {}),
        ("quantile", [SMALL, 0.5], {"method": "bogus"}),
    ],
)
def test_errors_match(client, function, arguments, keywords):
    with pytest.raises((ValueError, TypeError)) as local:
        getattr(kernels, function)(*arguments, **keywords)
    with pytest.raises(local.type) as remote:
        getattr(client, function)(*arguments, **keywords)
    assert (remote.type, str(remote.value)) == (local.type, str(local.value))


def test_a_repeated_small_query_is_answered_as_the_first_was(client):
    """The first goes through the pool, and the others do not."""
    handle = client.put(SMALL)
    assert [client.select(handle, k) for k in range(SMALL.size)] == sorted(SMALL)
    with pytest.raises(InputError, match="out of range"):
        client.select(handle, SMALL.size)
    client.release(handle)
    with pytest.raises(RefusedError):
        client.select(handle, 0)


def test_out_receives_the_result(client):
    out = np.empty((6, 5))
    assert client.median(GRID, axis=2, out=out) is out
    np.testing.assert_allclose(out, np.median(GRID, axis=2))


@pytest.mark.parametrize("k", [10**30, {}, [None]])
def test_an_argument_that_cannot_travel_is_named(client, k):
    with pytest.raises(InputError, match=r"^k"):
        client.select(SMALL, k)


@with_seals
def test_a_large_array_is_mapped_as_it_was_when_put(client):
    a = LARGE.copy()
    handle = client.put(a)
    a[:] = 0
    assert handle.mapped
    assert client.select(handle, -1) == LARGE.max()


def test_an_array_is_sent_on_request(service):
    with KernelClient(service.address, share_memory=False) as client:
        assert not client.put(LARGE).mapped


def test_an_array_is_sent_where_it_cannot_be_mapped(client, monkeypatch):
    offer = shared_memory.offer
    monkeypatch.setattr(shared_memory, "offer", lambda _key, data: offer(TOKEN, data))
    handle = client.put(LARGE)
    assert not handle.mapped
    assert_same(client.select(handle, np.arange(LARGE.size)), np.sort(LARGE))


@pytest.mark.parametrize(
    "restriction",
    [
        "[delattr(fcntl, name) for name in dir(fcntl) if 'SEAL' in name]",
        "vars(os).pop('memfd_create', None)",
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))",
    ],
    ids=["no seals", "no memory files", "a limit on file size"],
)
def test_a_client_that_cannot_share_memory_sends_its_arrays(service, restriction):
    program = f"""
import fcntl, os, resource
{restriction}
from yielory.kernels import KernelClient
with KernelClient({service.address!r}, timeout=60) as client:
    handle = client.put([float(n) for n in range(300_000)])
    assert not handle.mapped and client.select(handle, 1234) == 1234
"""
    subprocess.run([sys.executable, "-P", "-c", program], check=True, timeout=120)


def test_a_service_without_seals_has_arrays_sent(serve, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import fcntl\n[delattr(fcntl, name) for name in dir(fcntl) if 'SEAL' in name]"
    )
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    with KernelClient(serve(env={"PYTHONPATH": path}).address, timeout=60) as client:
        handle = client.put(LARGE)
        assert not handle.mapped
        assert client.select(handle, -1) == LARGE.max()


def test_the_memory_cap_refuses_until_something_is_released(client):
    half = np.zeros(5_000_000)
    handle = client.put(half)
    with pytest.raises(RefusedError, match=r"cap of 67,108,864.*--memory"):
        client.put(half)
    with pytest.raises(RefusedError, match="a result of 80,000,000,000 bytes"):
        client.quantile(np.zeros((100_000, 1)), np.zeros(100_000), axis=1)
    client.release(handle)
    with pytest.raises(RefusedError, match="put it again"):
        client.median(handle)
    assert client.median(client.put(half)) == 0


def test_threads_share_a_client_and_each_gets_its_own_answer(client):
    handle, ordered = client.put(LARGE), np.sort(LARGE)
    ranks = RNG.integers(0, LARGE.size, 400).tolist()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda k: client.select(handle, k), ranks)) == list(ordered[ranks])


def test_a_handle_serves_a_copy_of_the_client_until_its_owner_closes(client):
    copy, handle = pickle.loads(pickle.dumps((client, client.put(SMALL))))
    with copy:
        assert copy.select(handle, 0) == SMALL.min()
        client.close()
        wait_until(lambda: copy.usage().bytes == 0)
    with pytest.raises(InputError, match="closed"):
        client.select(SMALL, 0)


def test_forked_children_share_a_client_that_never_loads_numba(service):
    program = f"""
import multiprocessing, sys
from yielory.kernels import KernelClient
client = KernelClient({service.address!r}, timeout=60)
handle = client.put([float(n) for n in range(100)])
def ask(k):
    if k < 0:
        client.close()
    return k < 0 or client.select(handle, k) == k
with multiprocessing.get_context("fork").Pool(3) as pool:
    pending = pool.map_async(ask, range(100), 1)
    assert all(map(ask, range(100))) and all(pending.get()) and pool.apply(ask, [-1])
assert ask(5) and "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-P", "-c", program], check=True, timeout=120)


def test_malformed_requests_are_refused_and_harm_nobody(service, client):
    def put(dtype, shape):
        return REQUESTS.encode(Put(TOKEN, 1, TOKEN, Layout(dtype, shape)))

    script = [
        (b"\xc1", "malformed"),
        (msgpack.packb([99, {}]), "version mismatch"),
        (put("|O8", (1,)), "malformed"),
        (put("<f8", (1 << 60, 1 << 60)), "memory cap"),
        (put("<f8", (4,)), None),
        (put("<f8", (4,)), "already held"),
        (REQUESTS.encode(Piece(TOKEN, 1, TOKEN, 0, bytes(33))), "out of place"),
        (REQUESTS.encode(Query(TOKEN, 1, "median", StoredArray(TOKEN), {})), "not finished"),
        (REQUESTS.encode(Query(TOKEN, 1, "__dir__", StoredArray(TOKEN), {})), "malformed"),
    ]
    with Connection(service.address, None, MAX_FRAME_BYTES) as line:
        for frame, cause in script:
            line.send(frame)
            while not isinstance(reply := REPLIES.decode(line.receive(60)), Failure | Accepted):
                pass
            assert cause in reply.text if cause else isinstance(reply, Accepted)
    assert client.select([2.0, 1.0], 0) == 1
    wait_until(lambda: client.usage().arrays == 0)


def test_a_bad_timeout_is_refused():
    with pytest.raises(InputError, match="timeout"):
        KernelClient("127.0.0.1:1", timeout=0)
