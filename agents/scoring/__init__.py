"""How well a policy plays."""
