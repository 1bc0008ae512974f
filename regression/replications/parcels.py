"""Sends a user's own code to workers with each job.

A worker that imported it by name would need the file, and would go on running the old version after an edit.
"""

import functools
import importlib.util
import pickle
import site
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

OUR_PACKAGES = ("agents", "regression", "tetris_gym")


def is_users(module: str) -> bool:
    """Whether a module is neither ours, nor Python's, nor installed among the libraries."""
    package = module.partition(".")[0]
    return package not in OUR_PACKAGES and package not in sys.stdlib_module_names and not _is_installed(package)


@functools.cache
def _is_installed(package: str) -> bool:
    module = sys.modules.get(package)
    spec = importlib.util.find_spec(package) if module is None else getattr(module, "__spec__", None)
    if spec is None:
        return False
    libraries = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    places = spec.submodule_search_locations or [spec.origin or ""]
    return any(Path(place).is_relative_to(library) for place in places for library in libraries)


def users_modules() -> list[ModuleType]:
    """Those that are imported, and written in Python."""
    found = {name: module for name, module in sys.modules.copy().items() if is_users(name)}
    without_aliases = [module for name, module in found.items() if getattr(module, "__name__", None) == name]
    return [module for module in without_aliases if str(getattr(module, "__file__", "")).endswith(".py")]


@dataclass(frozen=True)
class Parcel:
    """A job that is pickled together with the functions and classes of `modules` that it uses."""

    job: Callable[[], Any]
    modules: list[ModuleType]

    def __call__(self) -> Any:
        return self.job()

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        added = [
            module for module in self.modules if module.__name__ not in cloudpickle.list_registry_pickle_by_value()
        ]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            return pickle.loads, (cloudpickle.dumps(self.job),)
        except (TypeError, pickle.PicklingError):  # the code names a lock or an open file, so it can only be imported
            pass
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)
        return pickle.loads, (cloudpickle.dumps(self.job),)
