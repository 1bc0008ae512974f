include "regret.pxi"
