from . import fused, lasso, quadratic

__all__ = ["fused", "lasso", "quadratic"]
