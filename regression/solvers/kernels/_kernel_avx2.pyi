from regression.solvers.kernels._kernel_baseline import CoordinateDescent as CoordinateDescent
from regression.solvers.kernels._kernel_baseline import Likelihood as Likelihood
from regression.solvers.kernels._kernel_baseline import Newton as Newton
