"""Our own refusals. A command shows one as a line of text, and any other exception with its traceback."""


class Refusal(ValueError):
    """An argument or a state that cannot be used, with a message that names the cause."""

    is_refusal = True  # the mark by which the commands know it
