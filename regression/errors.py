"""Our own refusals. A command shows one as a line of text, and any other exception with its traceback."""

import warnings


class Refusal(ValueError):
    """Input that cannot be used, with a message that names the cause."""

    is_refusal = True  # `tetris_gym` imports nothing from here, so the commands know its refusals by this mark


class MissingExtra(ImportError):
    """An optional dependency is not installed. The message says how to install it."""

    is_refusal = True


def is_refusal(error: BaseException) -> bool:
    return getattr(error, "is_refusal", False)


def warn_unconverged(message: str) -> None:
    """scikit-learn's own warning. It takes longer to import than most commands take to run, so that waits till now."""
    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(message, ConvergenceWarning, stacklevel=3)
