"""Modules: which are the user's, what code uses of them, and what a worker can import."""

import dis
import functools
import importlib
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Mapping, Sequence
from importlib.util import resolve_name
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from yielory.islands.execution.isolation.object_types import cached_per_class

# A module's name, one of its globals, and the steps from there to an object.
ImportPath = tuple[str, str, Sequence[tuple[Callable[[Any, Any], Any], Any]]]

_LIBRARIES = tuple(
    f"{folder}/"
    for folder in (
        sysconfig.get_path("stdlib"),
        site.getusersitepackages(),
        *site.getsitepackages(),
    )
)
_as_imported: dict[str, dict[str, Any]] = {}
_user_packages = {"__main__"}


class Undefined:
    """The value of a global that does not exist yet."""


class Globals:
    """Those of a module's globals that the functions use."""

    module: ModuleType  # in a worker only

    def __init__(self, namespace: dict[str, Any], is_imported: bool) -> None:
        self.namespace, self.is_imported = namespace, is_imported
        self.names: dict[str, None] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        metadata = {n: self.namespace.get(n) for n in ("__name__", "__package__", "__file__")}
        return _load_globals, (metadata, self.is_imported)

    def read(self) -> dict[str, Any]:
        return {name: self.namespace.get(name, Undefined) for name in self.names}

    def put(self, name: str, value: Any) -> None:
        self.names[name] = None
        if value is Undefined:
            self.namespace.pop(name, None)
        else:
            self.namespace[name] = value

    def forget(self, name: str) -> None:
        del self.names[name]


def _load_globals(metadata: dict[str, Any], is_imported: bool) -> Globals:
    if is_imported:
        module = _import(metadata["__name__"])
    else:
        module = ModuleType(str(metadata["__name__"]))
        vars(module).update(metadata, __builtins__=__builtins__)
    loaded = Globals(vars(module), is_imported)
    loaded.module = module
    return loaded


def register_calling_package() -> None:
    """The package that makes a selector is the user's own, even if it has been installed."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package != "yielory":
            _user_packages.update({package} - sys.stdlib_module_names)
            return


def is_user_module(namespace: Mapping[str, Any]) -> bool:
    package, file = str(namespace.get("__name__")).partition(".")[0], namespace.get("__file__")
    if package in _user_packages:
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


def defining_module(it: Any) -> dict[str, Any]:
    """The globals of the module that a class or function names as its own."""
    name = getattr(it, "__module__", None)
    module = sys.modules.get(name) if isinstance(name, str) else None
    return getattr(module, "__dict__", {})


@cached_per_class
def is_user_class(cls: type) -> bool:
    namespace = defining_module(cls)
    if is_user_module(namespace):
        return True
    # `make_dataclass` and `type()` may name the module that did the work.
    return namespace.get("__name__") in ("types", "abc") and cls.__name__ not in namespace


def import_path(it: Any) -> ImportPath | None:
    """The path to a class or function, if importing its module makes one like it."""
    namespace = defining_module(it)
    first, *rest = str(getattr(it, "__qualname__", "")).split(".")
    found = namespace.get(first)
    for name in rest:
        found = getattr(found, name, None)
    if found is not it or not is_importable(namespace):
        return None
    is_wrapper = isinstance(it, FunctionType) and it.__code__.co_qualname != it.__qualname__
    if is_wrapper and is_user_module(getattr(it, "__globals__", {})):
        return None  # it may have been put there after the import
    return namespace["__name__"], first, [(getattr, name) for name in rest]


def _import(name: str) -> ModuleType:
    """In a worker: the module, whose globals are noted before any is replaced."""
    module = importlib.import_module(name)
    if name not in _as_imported:
        _as_imported[name] = dict(vars(module))
    return module


def resolve(module: str, name: str, steps: Sequence[tuple[Callable[..., Any], Any]]) -> Any:
    now = vars(_import(module))
    start = _as_imported[module].get(name, now.get(name, resolve))
    if start is resolve:
        raise LookupError(f"importing {module} does not make {name}, and it cannot be pickled")
    return functools.reduce(lambda it, step: step[0](it, step[1]), steps, start)


class Names(NamedTuple):
    globals: list[str]
    mentioned: set[str]  # attributes too
    imports: list[str]  # with a dot for each level of a relative import


@functools.lru_cache(4096)
def names_in(code: CodeType) -> Names:
    """The names that it and the code nested in it use."""
    names = Names([], set(code.co_names), [])
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for index, step in enumerate(steps):
        if step.opname.endswith(("_GLOBAL", "LOAD_NAME")):
            names.globals.append(step.argval)
        elif step.opname == "IMPORT_NAME":
            dots = "." * steps[index - 2].argval
            names.imports.extend((dots + step.argval, dots + step.argval.partition(".")[0]))
    for inner in (names_in(it) for it in code.co_consts if isinstance(it, CodeType)):
        names.globals.extend(inner.globals)
        names.mentioned.update(inner.mentioned)
        names.imports.extend(inner.imports)
    return names


def user_imports(function: FunctionType) -> list[ModuleType]:
    """The user's modules that its body imports, if they have been loaded."""
    package, names = function.__globals__.get("__package__"), names_in(function.__code__).imports
    found = [sys.modules.get(resolve_name(name, package) if package else name) for name in names]
    loaded = [it for it in found if isinstance(it, ModuleType) and is_importable(vars(it))]
    return [it for it in loaded if is_user_module(vars(it))]
