"""The vector code that drops, measures and ranks all placements of a piece, built once for each instruction set."""
