"""One module for each subcommand of `stew-tetris`."""
