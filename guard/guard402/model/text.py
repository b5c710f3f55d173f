"""Untrusted text, made safe to put in a message."""


def printable(text: str) -> str:
    """Spell out control, bidi and surrogate characters, so that a terminal shows them."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def excerpt(value: object, limit: int = 100) -> str:
    text = str(value)
    return printable(text[:limit]) + ("…" if len(text) > limit else "")


def quoted(value: object, limit: int = 100) -> str:
    """Like `excerpt`, but shows whether the value was a string."""
    return f'"{excerpt(value, limit)}"' if isinstance(value, str) else excerpt(value, limit)
