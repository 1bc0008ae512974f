"""Code that the user names on the command line: `mine.py:Name`, or `package.module:Name`."""

import functools
import hashlib
import importlib
import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from regression.errors import Refusal
from tetris_gym.features import Features
from tetris_gym.players import Calling

_NAMED = re.compile(r"(?P<source>.+\.py)(?::(?P<name>\w*))?|(?P<module>\w+(?:\.\w+)*):(?P<member>[^\W\d]\w*)")


def names_code(text: str) -> bool:
    return _NAMED.fullmatch(text) is not None and (text.endswith(".py") or not Path(text).exists())


def load_named(text: str, *kinds: type) -> Any:
    """The named object. A file without a name stands for the one class of these kinds that it defines."""
    match = _NAMED.fullmatch(text)
    assert match is not None
    source, name = match["source"] or match["module"], match["name"] or match["member"]
    module = load_module(source)
    defined = {key: one for key, one in vars(module).items() if getattr(one, "__module__", None) == module.__name__}
    listed = ", ".join(key for key in defined if not key.startswith("_")) or "nothing"
    if name:
        if not hasattr(module, name):
            raise Refusal(f"{source} has no {name!r}: it defines {listed}")
        return getattr(module, name)
    for kind in kinds:
        classes = [one for one in defined.values() if isinstance(one, type) and issubclass(one, kind)]
        if len(classes) == 1:
            return classes[0]
        if classes:
            break
    raise Refusal(f"say what to take from {source}, as in {source}:NAME. It defines {listed}")


def load_module(source: str) -> ModuleType:
    """A Python file, or a module that is installed or in the working folder."""
    path = Path(source).resolve() if source.endswith(".py") else None
    if path is not None and not path.is_file():
        raise Refusal(f"there is no Python file {source}")
    folder = str(Path.cwd() if path is None else path.parent)
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that a file of the user's never hides a library
    importlib.invalidate_caches()
    if path is not None:
        return _run_file(path, path.read_bytes())
    try:
        with Calling("module", source):
            return importlib.import_module(source)
    except ModuleNotFoundError as error:
        if not f"{source}.".startswith(f"{error.name}."):
            raise
        raise Refusal(f"{source!r} is neither one of ours, nor a module that can be imported") from None


@functools.cache
def _run_file(path: Path, code: bytes) -> ModuleType:
    """From its text, since Python's cached bytecode can miss an edit made within the same second."""
    name = re.sub(r"\W", "_", path.stem)
    if name in sys.modules:
        known_as = getattr(sys.modules[name], "__file__", None)
    else:
        known_as = getattr(importlib.util.find_spec(name), "origin", None)
    if known_as is None or Path(known_as).resolve() != path:  # the name is another module's, or cannot be imported
        name += "_" + hashlib.sha256(bytes(path)).hexdigest()[:8]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    with Calling("file", path.name):
        exec(compile(code, path, "exec"), vars(module))
    return module


def load_features(text: str) -> Features:
    """Such as `bcts,mine.py:bumps`. Without a function the text stays as it is."""
    parts = [part.strip() for part in text.split(",")]
    if not any(map(names_code, parts)):
        return text
    return [load_named(part) if names_code(part) else part for part in parts]
