"""Shrinkage toward equal weights (STEW): estimators, their rivals, and the studies that compare them.

The names in `__init__.pyi` load on first use, so that a light module of this package loads no scikit-learn or SciPy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
