"""A user's table: reading it, fitting it, and saving the model. `format` loads nothing heavy."""
