"""The error that users are meant to read."""


class InputError(ValueError):
    """Wrong input. The message names the value, the rule and the way out; the CLI exits with 2."""
