"""Policies, their evaluation, and the algorithms that learn them."""

import lazy_loader

# The names in __init__.pyi load on first use, so that `--help` need not wait for them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
