"""Where code comes from: the user or a library, and whether a worker can import it."""

import functools
import importlib
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import Any

# A module's name, one of its globals, and the steps from there to an object.
Route = tuple[str, str, Sequence[tuple[Callable[[Any, Any], Any], Any]]]

_LIBRARIES = tuple(
    f"{folder}/"
    for folder in (
        sysconfig.get_path("stdlib"),
        site.getusersitepackages(),
        *site.getsitepackages(),
    )
)
_as_imported: dict[str, dict[str, Any]] = {}
_own_packages = {"__main__"}


def note_caller() -> None:
    """The package that makes a selector is the user's own, even if it has been installed."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package != "yielory":
            _own_packages.update({package} - sys.stdlib_module_names)
            return


def is_users(namespace: Mapping[str, Any]) -> bool:
    package, file = str(namespace.get("__name__")).partition(".")[0], namespace.get("__file__")
    if package in _own_packages:
        return not isinstance(file, str) or not file.endswith(".so")
    if package == "yielory":
        return False
    if not isinstance(file, str):
        return bool(namespace) and package not in sys.stdlib_module_names
    return file.endswith(".py") and not file.startswith(_LIBRARIES) and "-packages/" not in file


def is_importable(namespace: Mapping[str, Any]) -> bool:
    """Not a module that has no file, nor one whose import is making this call."""
    spec, name = namespace.get("__spec__"), namespace.get("__name__")
    is_loaded = spec is not None and not getattr(spec, "_initializing", False)
    return is_loaded and name != "__main__" and name in sys.modules


def home(it: Any) -> dict[str, Any]:
    """The globals of the module that a class or function names as its own."""
    name = getattr(it, "__module__", None)
    module = sys.modules.get(name) if isinstance(name, str) else None
    return getattr(module, "__dict__", {})


def is_users_class(kind: type) -> bool:
    namespace = home(kind)
    if is_users(namespace):
        return True
    # `make_dataclass` and `type()` may name the module that did the work.
    return namespace.get("__name__") in ("types", "abc") and kind.__name__ not in namespace


def route_by_name(it: Any) -> Route | None:
    """The way to a class or function, if importing its module makes one like it."""
    namespace = home(it)
    first, *rest = str(getattr(it, "__qualname__", "")).split(".")
    found = namespace.get(first)
    for name in rest:
        found = getattr(found, name, None)
    if found is not it or not is_importable(namespace):
        return None
    is_wrapper = isinstance(it, FunctionType) and it.__code__.co_qualname != it.__qualname__
    if is_wrapper and is_users(
        getattr(it, "__globals__", {})
    ):  # it may have been put there after the import
        return None
    return namespace["__name__"], first, [(getattr, name) for name in rest]


def imported(name: str) -> ModuleType:
    """In a worker: the module, whose globals are noted before any is replaced."""
    module = importlib.import_module(name)
    if name not in _as_imported:
        _as_imported[name] = dict(vars(module))
    return module


def follow(module: str, name: str, steps: Sequence[tuple[Callable[..., Any], Any]]) -> Any:
    now = vars(imported(module))
    start = _as_imported[module].get(name, now.get(name, follow))
    if start is follow:
        raise LookupError(f"importing {module} does not make {name}, and it cannot be pickled")
    return functools.reduce(lambda it, step: step[0](it, step[1]), steps, start)
