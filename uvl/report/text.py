"""Makes any text fit to show. Escaping it for HTML is the template's job."""

import re

# Controls, marks that reverse the text around them, and the lone surrogates that stand for a file
# name's undecodable bytes.
_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def readable(text: str, longest: int = 160) -> str:
    """Spell out invisible characters, and cut a long text in the middle, to keep a path's ends."""
    text = _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text)
    if len(text) <= longest:
        return text
    return f"{text[: longest // 2]}…{text[-(longest // 2 - 1) :]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
