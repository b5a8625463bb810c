"""Damaged state files, and those in `states/`, which release 0.1.0 wrote in format 1."""

from pathlib import Path

import msgpack
import pytest

from yielory import Selector
from yielory.protocol.errors import StoreError

POLICIES = ["adaptive", "paper"]


def old(policy):
    return (Path(__file__).parent / "states" / f"{policy}.format1").read_bytes()


def opened(path, policy):
    return Selector(["slow", "fast"], policy=policy, state=path)


def flipped(packed, place, mask):
    return packed[:place] + bytes([packed[place] ^ mask]) + packed[place + 1 :]


@pytest.mark.parametrize("policy", POLICIES)
def test_format_1_opens_whole_and_is_saved_as_format_2(tmp_path, policy):
    (path := tmp_path / "state").write_bytes(old(policy))
    opened(path, policy).close()
    before, after = msgpack.unpackb(old(policy)), msgpack.unpackb(path.read_bytes())
    if policy == "adaptive":  # its knowledge has a format too, which leaves out what is derived
        knowledge = before["knowledge"]
        knowledge |= {"format": 2, "timed": False}
        del knowledge["model"]["weights"], knowledge["model"]["harsh"]
        knowledge["roster"] = [fields[:7] for fields in knowledge["roster"]]
    assert {key: after[key] for key in before} == before | {"yielory_state": 2}
    assert after["algorithms"] == ["slow", "fast"] and "checksum" in after
    opened(path, policy).close()


@pytest.mark.parametrize("policy", POLICIES)
def test_any_flipped_byte_or_truncation_is_refused_and_left_alone(tmp_path, policy):
    (path := tmp_path / "state").write_bytes(old(policy))
    opened(path, policy).close()
    whole = path.read_bytes()
    for place in range(len(whole)):
        for damaged in (whole[:place], flipped(whole, place, 3)):
            path.write_bytes(damaged)
            with pytest.raises(StoreError, match="state is damaged"):
                opened(path, policy)
            assert path.read_bytes() == damaged


@pytest.mark.parametrize("policy", POLICIES)
def test_damage_in_format_1_is_refused_or_harmless(tmp_path, policy):
    path, whole = tmp_path / "state", old(policy)
    for place in range(0, len(whole), 1 + len(whole) // 300):
        path.write_bytes(damaged := flipped(whole, place, 0x40))
        try:
            selector = opened(path, policy)
        except StoreError:
            assert path.read_bytes() == damaged
        else:
            with selector:
                selector.tell(selector.ask({"n": 3}), 2.0)
