"""A pause of the job is taken out of a worker's time, whichever process is continued first."""

from types import SimpleNamespace

import pytest

from yielory.islands.execution import stopwatch


@pytest.mark.parametrize(
    ("began", "ended", "seconds"),
    [
        pytest.param(9.0, 21.0, 2.0, id="around the pause"),
        pytest.param(9.9, 19.8, 0.1, id="continued before its caller"),
        pytest.param(10.01, 19.99, 0.05, id="within a tick of both ends"),
        pytest.param(9.0, 15.0, 6.0, id="never stopped"),
        pytest.param(20.5, 35.5, 15.0, id="begun after the pause"),
    ],
)
def test_only_a_shared_pause_is_taken_out(monkeypatch, began, ended, seconds):
    clock = SimpleNamespace(monotonic=iter([10.0, 20.0]).__next__, thread_time=lambda: 0.0)
    monkeypatch.setattr(stopwatch, "time", clock)
    watch = stopwatch.Stopwatch()
    watch.tick()
    assert watch.without_pauses(began, ended) == pytest.approx(seconds)
