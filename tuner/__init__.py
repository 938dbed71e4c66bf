"""Pareto fronts of accuracy, exposure, fairness and sparsity for graph recommenders.

`search` finds a front, `open_run` reads an earlier one, and `load` opens an export.
Names load on first use, from the list in `__init__.pyi`, so that importing this costs nothing.
"""

from importlib import import_module
from types import ModuleType
from typing import Any

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


class _Command(ModuleType):
    """`search` and `audit` are subpackages too, and importing one would replace a function."""

    def __call__(self, data: Any = "demo", **settings: Any) -> Any:
        """Run it on `data`, a path, frame, sparse matrix or graph. Keywords are the flags."""
        command = self.__name__.removeprefix("tuner.")
        return import_module("tuner.api.run").start(command, data, **settings)

    def __reduce__(self) -> tuple[Any, ...]:
        return import_module, (self.__name__,)  # cloudpickle knows only plain modules


import_module("tuner.search").__class__ = import_module("tuner.audit").__class__ = _Command
