"""The conditional logit's solver, built once for each instruction set. `choice_fit` checks all arguments."""

include "_vectors.pxi"
include "_likelihood.pxi"
include "_newton.pxi"
