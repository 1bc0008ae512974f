"""Shrinkage toward equal weights (STEW), its rivals, the conditional logit, and regression on groups of inputs."""
