"""From a user's files, a named download or the demo generator to a `Split`.

Names load on first use, so that the options and the table of data sets need no DuckDB or SciPy.
"""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from tuner.data.datasets import DATASETS as DATASETS
    from tuner.data.lists import read_recs as read_recs
    from tuner.data.loading import Loaded as Loaded
    from tuner.data.loading import describe as describe
    from tuner.data.loading import load as load
    from tuner.data.options import DataOptions as DataOptions
    from tuner.data.side_files import read_groups as read_groups
    from tuner.data.side_files import read_tail as read_tail
    from tuner.data.split import Split as Split
    from tuner.data.writing import write_recs as write_recs
    from tuner.data.writing import write_split as write_split

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "datasets": ["DATASETS"],
        "loading": ["Loaded", "describe", "load"],
        "options": ["DataOptions"],
        "side_files": ["read_groups", "read_tail"],
        "lists": ["read_recs"],
        "split": ["Split"],
        "writing": ["write_recs", "write_split"],
    },
)
