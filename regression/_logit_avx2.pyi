from regression._logit_baseline import *  # noqa: F403
