import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[3] / "examples" / "convolution.py"


def test_the_convolution_example_runs_and_convolves(capsys):
    signal = pytest.importorskip("scipy.signal")
    example = runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert "1,000 by 16: direct" in capsys.readouterr().out
    for a, b in example["signals_and_filters"](50, seed=1):
        np.testing.assert_allclose(example["convolve"](a, b), signal.convolve(a, b), atol=1e-8)
