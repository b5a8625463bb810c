"""The public functions inside a user's compiled code.

The engine and its plan are linked into the caller, not found at an address of this process, so
that the caller can be cached on disk.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import TypingError
from numba.core.registry import cpu_target
from numba.extending import overload, register_jitable
from numba.np.numpy_support import as_dtype

from yielory.kernels.native.compiler import NumbaType, intrinsic_op
from yielory.kernels.native.entry_points import MEAN, checked, quantile_of, value_at
from yielory.kernels.native.library import KERNELS
from yielory.kernels.native.scalars import I64, Typed, data_of, engine_signature, int64
from yielory.kernels.plan import BEHAVIOUR, GREEDY, Plan
from yielory.protocol.errors import InputError

Implementation = Callable[..., Any]


class Overloads:
    """Each method makes a function callable from compiled code, where it follows `plan()`."""

    def __init__(self, plan: Callable[[], Plan]) -> None:
        self._plan = intrinsic_op(lambda _: _constant_plan(plan()))

    def select(self, function: Implementation) -> None:
        plan = self._plan

        def typer(a, k):  # type: ignore[no-untyped-def]
            _check_array(function, a)
            if not isinstance(k, types.Integer):
                raise TypingError(f"in compiled code, k must be one integer, not {k}")

            def select(a, k):  # type: ignore[no-untyped-def]
                flat = np.ascontiguousarray(a)
                if not -flat.size <= k < flat.size:
                    raise InputError("k is out of range")
                source, rank = data_of(flat), int(np.int64(k)) + (flat.size if k < 0 else 0)
                status, value = value_at(_engine(source), plan(), source, flat.size, rank)
                _keep_alive(flat)
                checked(status)
                return value

            return select

        _register(function, typer)

    def median(self, function: Implementation, flags: int) -> None:
        def typer(a):  # type: ignore[no-untyped-def]
            _check_array(function, a)
            plan, kind = self._plan, _result_type(a)
            return lambda a: kind(_quantile(np.ascontiguousarray(a), 0.5, flags | MEAN, plan()))

        _register(function, typer)

    def quantile(self, function: Implementation, flags: int, whole: int) -> None:
        """`whole` is the `q` that stands for the greatest value."""
        plan, out_of_range = self._plan, f"q must be in the range [0, {whole}]"

        def typer(a, q):  # type: ignore[no-untyped-def]
            _check_array(function, a)
            kind = _result_type(a)

            def one(a, q):  # type: ignore[no-untyped-def]
                if not 0 <= q <= whole:
                    raise InputError(out_of_range)
                return kind(_quantile(np.ascontiguousarray(a), q / whole, flags, plan()))

            def several(a, q):  # type: ignore[no-untyped-def]
                flat, found = np.ascontiguousarray(a), np.empty(len(q))
                for at, fraction in enumerate(q):
                    found[at] = function(flat, fraction)
                return found

            if isinstance(q, types.Integer | types.Float):
                return one
            if isinstance(q, types.BaseTuple | types.List) or getattr(q, "ndim", None) == 1:
                return several
            raise TypingError(f"in compiled code, q must be a number or a row of them, not {q}")

        _register(function, typer)


def _register(function: Implementation, typer: Implementation) -> None:
    overload(function)(typer)
    # `kernels.median` in a compiled function imports this while numba is looking up its type.
    if global_compiler_lock.is_locked():
        cpu_target.typing_context.refresh()


def _check_array(function: Implementation, a: NumbaType) -> None:
    if not (isinstance(a, types.Array) and isinstance(a.dtype, types.Integer | types.Float)):
        raise TypingError(
            f"in compiled code, {function.__name__} takes an array of integers or floats, not {a}"
        )


def _result_type(a: NumbaType) -> Any:
    return np.float32 if a.dtype == types.float32 else np.float64


@register_jitable  # type: ignore[untyped-decorator]
def _quantile(flat: Any, q: float, flags: int, plan: int) -> float:
    source = data_of(flat)
    status, value = quantile_of(_engine(source), plan, source, flat.size, np.float64(q), flags)
    _keep_alive(flat)
    checked(status)
    return value


@intrinsic_op
def _keep_alive(_: Any, array: NumbaType) -> Typed:
    """numba frees an array after its last use, and a pointer to its data is not one."""
    return types.none(array), lambda context, *_: context.get_dummy_value()


@intrinsic_op
def _engine(_: Any, source: NumbaType) -> Typed:
    """The address of the caller's own copy of the engine for these elements."""
    compiled = KERNELS[as_dtype(source.dtype)].compiled_engine

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        context.add_linking_libs([compiled._library])
        arguments = map(context.get_value_type, engine_signature(source.dtype).args)
        kind = ir.FunctionType(I64, list(arguments))
        engine = cgutils.get_or_insert_function(builder.module, kind, compiled.native_name)
        return builder.ptrtoint(engine, I64)

    return int64(source), emit


def _constant_plan(plan: Plan) -> Typed:
    """An operation that gives the address of a copy of `plan`, which must have no journal."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        content = cgutils.make_bytearray(plan.greedy.tobytes())
        choices = context.insert_unique_const(builder.module, "yielory_choices", content)
        fields = [I64(field) for field in plan.header.tolist()]
        fields[GREEDY] = fields[BEHAVIOUR] = choices.ptrtoint(I64)
        header = ir.Constant.literal_array(fields)
        return context.insert_unique_const(builder.module, "yielory_plan", header).ptrtoint(I64)

    return int64(), emit
