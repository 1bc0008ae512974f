"""Timings of every interface, beside yardsticks and peers. Not part of the installed package."""
