"""What plays a game: one module for each kind of policy, and the files that hold them."""
