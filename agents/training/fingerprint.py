"""Tells which code a learner runs, so that an edited one is never given its old results."""

import dataclasses
import dis
import functools
import hashlib
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from enum import Enum
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from regression.replications.folder import Method
from regression.replications.parcels import OUR_PACKAGES, is_users

_CONSTANTS = (type(None), int, float, complex, str, bytes, range, slice, PurePath, Enum, np.generic)
_MUTABLE = (list, dict, set, np.ndarray)

# A list may be a table of settings or a log that the learner fills, so it counts as it was when first seen.
_first_seen: dict[int, tuple[Any, list[Any]]] = {}


def method_of(learner: object, functions: Sequence[Any] = ()) -> Method:
    """Our own learners state their revision. Any other, and `functions` among the settings, get a fingerprint."""
    kind = type(learner)
    ours = [base for base in kind.__mro__ if base.__module__.startswith("agents.") and "revision" in vars(base)]
    revision = vars(ours[0])["revision"] if ours else 1
    if isinstance(revision, property):  # it depends on the learner's settings
        revision = revision.__get__(learner)
    code = [*([] if kind in ours else [kind]), *functions]
    if not code:
        return Method(revision)
    description = _Description(kind.__module__)
    text = "\n".join(line for part in code for line in description.of(part))
    return Method(revision, hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16])


class _Description:
    """Describes a class, and the user's functions, classes and constants that it names, however indirectly.

    It reads the compiled code, which is what runs, also in a notebook. Comments, docstrings and the rest of the file
    play no part. Installed libraries count only by name.
    """

    def __init__(self, home: str) -> None:
        self._home = home
        self._seen: dict[int, Any] = {}  # the objects are kept, so that their ids stay theirs

    def of(self, value: Any, names: tuple[str, ...] = ()) -> Iterator[str]:
        """`names` are all those in the code that uses `value`: of a module, only these attributes matter."""
        if isinstance(value, _CONSTANTS):
            yield repr(value)
        elif isinstance(value, tuple):
            yield f"{len(value)} items"
            for item in value:
                yield from self.of(item, names)
        elif isinstance(value, frozenset):
            yield from sorted("".join(self.of(item)) for item in value)
        elif isinstance(value, ModuleType):
            yield from self._module(value, names)
        elif id(value) in self._seen:
            yield "as above"
        else:
            self._seen[id(value)] = value
            yield from self._first_sight(value, names)

    def _first_sight(self, value: Any, names: tuple[str, ...]) -> Iterator[str]:
        if isinstance(value, _MUTABLE):
            yield from self.of(tuple(_contents(value)), names)
        elif isinstance(value, type):
            yield from self._class(value)
        elif isinstance(value, FunctionType):
            yield from self._function(value)
        elif isinstance(value, functools.partial):
            yield from self.of((value.func, value.args, tuple(value.keywords.items())))
        elif isinstance(value, property):
            yield from self.of(value.fget)
        elif isinstance(value, functools.cached_property):
            yield from self.of(value.func)
        elif isinstance(value, MethodType):
            yield from self.of((value.__func__, value.__self__))
        elif dataclasses.is_dataclass(value):
            yield from self.of(
                (type(value), *(getattr(value, field.name, None) for field in dataclasses.fields(value)))
            )
        else:  # a decorated function, or an object of which only the class is code
            yield from self.of((type(value), getattr(value, "__wrapped__", None), getattr(value, "__name__", None)))

    def _class(self, kind: type) -> Iterator[str]:
        yield kind.__name__
        if self._is_users(kind.__module__):
            yield from self.of(kind.__bases__)
            for name, member in sorted(vars(kind).items()):
                is_bookkeeping = name.startswith(("__", "_abc_")) and not callable(member)
                holds_docstring = name.startswith("__annotate")  # from Python 3.14
                if not is_bookkeeping and not holds_docstring:
                    yield name
                    yield from self.of(member)

    def _function(self, function: FunctionType) -> Iterator[str]:
        yield function.__name__
        yield from self.of(getattr(function, "__wrapped__", None))
        if not self._is_users(function.__globals__.get("__name__", self._home)):
            return
        codes = list(_with_inner_code(function.__code__))
        names = tuple(sorted({name for code in codes for name in code.co_names}))
        yield from self.of((function.__defaults__, tuple((function.__kwdefaults__ or {}).items())), names)
        for cell in function.__closure__ or ():
            yield from self.of(cell.cell_contents if cell != type(cell)() else None, names)
        for code in codes:
            yield from self._code(code, function.__globals__, names)

    def _code(self, code: CodeType, scope: dict[str, Any], names: tuple[str, ...]) -> Iterator[str]:
        steps = [step for step in dis.get_instructions(code) if step.opname not in ("NOP", "EXTENDED_ARG")]
        for place, step in enumerate(steps):
            yield step.opname
            if not isinstance(step.argval, CodeType):
                yield from self.of(step.argval)
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield from self.of(scope.get(step.argval), names)
            elif step.opname == "IMPORT_NAME":
                dots = "." * steps[place - 2].argval  # an import is preceded by its level, and by the names it takes
                yield from self._import(
                    importlib.util.resolve_name(dots + step.argval, scope.get("__package__")), names
                )

    def _import(self, name: str, names: tuple[str, ...]) -> Iterator[str]:
        """A module that is imported within a function."""
        package = name.partition(".")[0]
        if importlib.util.find_spec(package) is not None and self._is_users(package):
            importlib.import_module(name)
            yield from self.of((sys.modules[package], sys.modules[name]), names)

    def _module(self, module: ModuleType, names: tuple[str, ...]) -> Iterator[str]:
        yield module.__name__
        if self._is_users(module.__name__) and (key := hash((module.__name__, names))) not in self._seen:
            self._seen[key] = module
            for name in names:
                if name in vars(module):
                    yield from self.of(vars(module)[name], names)

    def _is_users(self, module: str) -> bool:
        package = module.partition(".")[0]
        is_home = module == self._home or package == self._home.partition(".")[0]
        return module == "__main__" or (is_home and package not in OUR_PACKAGES) or is_users(module)


def _contents(container: Any) -> list[Any]:
    if id(container) not in _first_seen:
        if isinstance(container, np.ndarray):
            plain = not container.dtype.hasobject
            items = [container.shape, hashlib.sha256(container.tobytes()).digest() if plain else container.tolist()]
        elif isinstance(container, set):
            items = [frozenset(container)]
        else:
            items = list(container.items() if isinstance(container, dict) else container)
        _first_seen[id(container)] = container, items
    return _first_seen[id(container)][1]


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)
