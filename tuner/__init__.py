"""Pareto fronts of accuracy, exposure, fairness and sparsity for graph recommenders.

`search` finds a front, `open_run` reads an earlier one, and `load` opens an export.
Names load on first use, so that importing this package costs nothing.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tuner import search
from tuner.errors import InputError, SearchError

if TYPE_CHECKING:
    from tuner.api.run import Run, open_run
    from tuner.export.recommender import Recommender, load

__all__ = ["InputError", "Recommender", "Run", "SearchError", "load", "open_run", "search"]

_HOMES = {
    "Run": "api.run",
    "open_run": "api.run",
    "Recommender": "export.recommender",
    "load": "export.recommender",
}


class _Search(ModuleType):
    """`tuner.search` is a subpackage too, and importing that would replace a plain function."""

    def __call__(self, data: Any = "demo", **settings: Any) -> "Run":
        """Search `data`, a path, frame, sparse matrix or graph. Keywords are the flags."""
        from tuner.api.run import start

        return start(data, **settings)

    def __reduce__(self) -> tuple[Any, ...]:
        return import_module, (self.__name__,)  # cloudpickle knows only plain modules


search.__class__ = _Search


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tuner' has no attribute {name!r}")
    return getattr(import_module(f"tuner.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
