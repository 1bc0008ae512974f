from regression.solvers.logit._logit_baseline import Likelihood as Likelihood
from regression.solvers.logit._logit_baseline import Newton as Newton
