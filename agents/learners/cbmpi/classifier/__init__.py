"""CBMPI's greedy step: the linear policy that loses least against the rollouts' best actions."""
