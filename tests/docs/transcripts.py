"""Plays a page on the stage, and gives the page with the output that really came."""

import re
import textwrap

from tests.docs.manual import parts

# What may differ from run to run. An id keeps its value through a page, and a moment need not.
_IDS = {
    "id": r"\b(?:pay|d)_[0-9a-f]{10,}\b",
    "run": r"\brun-[0-9a-f-]{8,}\b",
    "token": r"\bg402_[\w-]{20,}",
    "hash": r"\b0x[0-9a-f]{64}\b",
    "address": r"\b0x[0-9a-fA-F]{40}\b",
}
_MOMENTS = {
    "port": r"(?<=127\.0\.0\.1:)\d+",
    "time": r"\b\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?Z?)?",
    "age": r"\b\d+ (?:s|minutes) ago",
}
_VARYING = re.compile("|".join(f"(?P<{kind}>{it})" for kind, it in (_IDS | _MOMENTS).items()))
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)


class Values:
    """Pairs the ids that a page shows with this run's, so that a later command can use one."""

    def __init__(self):
        self._shown_for = {}

    def as_run(self, command):
        real = {shown: real for real, shown in self._shown_for.items()}
        return _VARYING.sub(lambda match: real.get(match[0], match[0]), command)

    def as_shown(self, output, shown):
        """Gives `output` with the page's own ids and moments, taken in order, for this run's."""
        offered = list(_VARYING.finditer(shown))

        def replace(match):
            same_kind = [each for each in offered if each.lastgroup == match.lastgroup]
            value = same_kind[0][0] if same_kind else match[0]
            if same_kind:
                offered.remove(same_kind[0])
            if match.lastgroup in _MOMENTS:
                return value
            is_taken = value in self._shown_for.values()
            return self._shown_for.setdefault(match[0], match[0] if is_taken else value)

        return _VARYING.sub(replace, output)


def replayed(source, stage):
    values, pieces, end, block = Values(), [], 0, ""

    def replay_command(match):
        command, shown = match.groups()
        output = stage.shell(values.as_run(command))
        return f"$ {command}\n{values.as_shown(output, shown)}"

    for part in parts(source):
        if part.kind == "stage":
            stage.direct(part.text, block)
            continue
        text = part.text
        if part.kind == "console":
            assert text.startswith("$ "), f"No command gives this output:\n{text}"
            text = _COMMAND.sub(replay_command, text)
        elif part.kind == "printed":
            text = values.as_shown(stage.python(block), text)
        if text != part.text:
            pieces += source[end : part.span[0]], textwrap.indent(text, part.indent)
            end = part.span[1]
        block = text
    return "".join([*pieces, source[end:]])
