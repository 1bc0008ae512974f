"""Gymnasium's conventions over the engine's `Episodes`, for any game: info dicts, autoreset modes, seeds and errors."""
