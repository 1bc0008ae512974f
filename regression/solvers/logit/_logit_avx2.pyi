from regression.solvers.logit._logit_baseline import *  # noqa: F403
