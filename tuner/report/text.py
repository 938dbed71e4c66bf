"""Users' text on its way to a terminal."""

import re


def printable(text: str) -> str:
    """Control characters in a name or an id are shown, not sent to the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: ascii(m[0])[1:-1], text)
