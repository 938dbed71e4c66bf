"""The errors that users are meant to read."""


class InputError(ValueError):
    """Wrong input. The message names the value, the rule and the way out; the CLI exits with 2."""


class SearchError(RuntimeError):
    """The work could not be done, for a reason that the message gives; the CLI exits with 1."""
