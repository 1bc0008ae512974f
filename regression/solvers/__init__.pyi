from . import fused, lasso, posterior, quadratic

__all__ = ["fused", "lasso", "posterior", "quadratic"]
