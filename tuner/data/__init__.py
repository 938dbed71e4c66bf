"""From a user's files, a named download or the demo generator to a `Split`.

Names load on first use, so that the options and the table of data sets need no DuckDB or SciPy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
