"""The operations that models are written on: the only place that knows CPU kernels from CUDA.

Names load on first use, from the list in `__init__.pyi`, so that importing a model is cheap.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
