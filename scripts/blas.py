"""Loading NumPy without its BLAS threads, which spin for a tenth of a second on every core.

That suits a process that only runs programs. Those must not inherit the setting.
"""

import os
from importlib import import_module

_VARIABLE = "OPENBLAS_NUM_THREADS"


def one_thread() -> dict[str, str]:
    """The environment for it, unless the user has made a choice."""
    return {} if _VARIABLE in os.environ else {_VARIABLE: "1"}


def load_numpy() -> None:
    os.environ.update(variables := one_thread())
    import_module("numpy")
    for name in variables:
        del os.environ[name]
