"""The numerical work under the estimators: least squares, folds and tuning, and a path solver for each penalty.

The modules in `__init__.pyi` load on first use, so that the table in `regression.methods` can name them for free.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
