"""A strict JSON parser, for signed documents that every reader must read in the same way."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from guard402.model.text import quoted


def load_exact(data: bytes, number: Callable[[str], Any]) -> Any:
    """Parses JSON and rejects repeated keys. `number` converts each number's text.

    Raises only ValueError.
    """
    try:
        return json.loads(
            data,
            object_pairs_hook=_object,
            parse_int=number,
            parse_float=number,
            parse_constant=number,
        )
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ArithmeticError:
        raise ValueError("it holds a number that is out of range") from None
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text, so save it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error})") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    # Parsers disagree on which of two equal keys wins, so readers could see different values.
    if len(members) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        owner = f" with the id {quoted(members['id'])}" if "id" in members else ""
        raise ValueError(f"an object{owner} has the key {quoted(name)} twice")
    return members
