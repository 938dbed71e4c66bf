"""Pareto fronts of accuracy, exposure, fairness and sparsity for graph recommenders.

`search` finds a front, `open_run` reads an earlier one, and `load` opens an export.
Names load on first use, from the list in `__init__.pyi`, so that importing this costs nothing.
"""

from importlib import import_module
from types import ModuleType
from typing import Any

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


class _Search(ModuleType):
    """`tuner.search` is a subpackage too, and importing that would replace a plain function."""

    def __call__(self, data: Any = "demo", **settings: Any) -> Any:
        """Search `data`, a path, frame, sparse matrix or graph. Keywords are the flags."""
        return import_module("tuner.api.run").start(data, **settings)

    def __reduce__(self) -> tuple[Any, ...]:
        return import_module, (self.__name__,)  # cloudpickle knows only plain modules


import_module("tuner.search").__class__ = _Search
