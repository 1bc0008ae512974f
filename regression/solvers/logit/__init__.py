"""The conditional logit's compiled solver."""
