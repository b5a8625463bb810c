"""How functions get compiled and cached, and for which processor."""

import hashlib
import logging
import platform
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.core.ccallback import CFunc
from numba.core.registry import cpu_target
from numba.extending import intrinsic, register_jitable

from yielory.kernels.native.cache import CheckedCache

log = logging.getLogger(__name__)

# Types that exist only inside compiled code.
Pointer: TypeAlias = Any
Element: TypeAlias = Any
NumbaType: TypeAlias = Any

Function = TypeVar("Function", bound=Callable[..., Any])

_TARGET = cpu_target.target_context.codegen().magic_tuple()
FEATURES = frozenset(_TARGET[2].split(","))
VECTOR_BITS = 512 if "+avx512f" in FEATURES else 256 if "+avx2" in FEATURES else 128
IS_ARM64 = _TARGET[0].startswith(("aarch64", "arm64"))
PROCESSOR = _TARGET[1]
MACHINE = f"{platform.machine()} {PROCESSOR}, {VECTOR_BITS}-bit vectors"

# The rewrites are for array expressions and `raise`, and take a tenth of the time to compile.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "boundscheck": False, "no_rewrites": True}


def _fingerprint() -> str:
    """numba notices edits only to a cached function's own file, so all sources go in its name."""
    here = Path(__file__).parent
    digest = hashlib.sha256(repr(_TARGET).encode())
    for source in [*sorted(here.rglob("*.py")), here.parent / "plan.py"]:
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


_FINGERPRINT = _fingerprint()


def jitable(function: Function) -> Function:
    """Make a function callable from compiled code."""
    return cast(Function, register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function))


def intrinsic_op(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation by its LLVM code: a numba intrinsic."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=False)(typer))


def _compile(wrap: Callable[[Any], Any], function: Any, variant: str, *signature: Any) -> Any:
    # Each variant gets cache files of its own. Processes that compile different variants into
    # one index at the same moment can leave it pointing at each other's code.
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{function.__name__}_{variant}_{_FINGERPRINT}"
    try:
        compiled = wrap(copy)
        compiled._cache = CheckedCache(copy)  # what `cache=True` does, with numba's own class
        compiled.compile(*signature)
    except (RuntimeError, OSError) as error:
        log.warning("Compiled kernels cannot be cached (%s). Set NUMBA_CACHE_DIR.", error)
        compiled = wrap(copy)
        compiled.compile(*signature)
    _loaded.append(compiled)
    return compiled


def compile_entry(function: Any, arguments: tuple[NumbaType, ...], variant: str) -> Any:
    """Compile for calls from Python. The result skips numba's dispatch and checks no types."""
    dispatcher = _compile(numba.njit(nogil=True, **_OPTIONS), function, variant, arguments)
    return dispatcher.get_overload(arguments)


def compile_callee(function: Any, signature: Any, variant: str) -> Any:
    """Compile for calls by address, so that each caller need not compile its own copy."""
    types, options = (signature.args, signature.return_type), {"nogil": True, **_OPTIONS}
    return _compile(lambda copy: CFunc(copy, types, {}, options), function, variant)


_loaded: list[Any] = []  # machine code lives only as long as these objects
