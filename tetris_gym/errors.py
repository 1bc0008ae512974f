"""Our own errors. A command shows a refusal as a line of text, and any other exception with its traceback."""


class Refusal(ValueError):
    """An argument or a state that cannot be used, with a message that names the cause."""

    is_refusal = True  # the mark by which the commands know it


def missing_extra(package: str | None, extra: str) -> ImportError:
    """The error for a package that only one of our extras installs."""
    return ImportError(f'{package} is not installed: run pip install ".[{extra}]" in a clone of stew-tetris')
