"""The subcommands of `stew-regression`. Each imports its work when it runs, so that help is quick."""
