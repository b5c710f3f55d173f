"""The names that users give to agents, runs and tasks."""

from guard402.model import limits
from guard402.model.errors import InputError
from guard402.model.text import quoted

_AFTER_OWNER = "\n"  # No label can hold it.


def checked_label(what: str, label: str) -> str:
    most = limits.LABEL_CHARACTERS
    if not (isinstance(label, str) and 0 < len(label) <= most and label.isprintable()):
        message = f"The {what} must be 1 to {most} printable characters, not {quoted(label)}."
        raise InputError("bad_label", message)
    return label


def run_key(owner: str | None, run_id: str) -> str:
    """What the store knows a run by. Two agents may each have a run with the same id."""
    return run_id if owner is None else f"{owner}{_AFTER_OWNER}{run_id}"


def run_id_of(key: str) -> str:
    return key.rpartition(_AFTER_OWNER)[2]


def run_owner_of(key: str) -> str | None:
    return key.rpartition(_AFTER_OWNER)[0] or None
