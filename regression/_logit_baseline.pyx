include "_logit.pxi"
