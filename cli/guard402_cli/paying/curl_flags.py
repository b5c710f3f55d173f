"""The flags that `pay` shares with curl, and the two ways in which they need a special parser."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Annotated, Any

import typer

from guard402_cli.help import Command

JSON_BODY = "--json-body"
_BODY_FLAGS = ("--data", "--data-raw", "--data-binary", "--data-urlencode", "--form", JSON_BODY)


Texts = list[str] | None
Method = Annotated[
    str | None,
    typer.Option("-X", "--request", metavar="METHOD", help="GET, or POST with a body, if unset."),
]
Url = Annotated[str | None, typer.Option("--url", metavar="URL", help="The URL, as a flag.")]
Headers = Annotated[
    Texts, typer.Option("-H", "--header", metavar="'NAME: VALUE'", help="A header.")
]
Data = Annotated[
    Texts,
    typer.Option("-d", "--data", metavar="DATA", help="The body: text, @file or @- for stdin."),
]
DataBinary = Annotated[Texts, typer.Option("--data-binary", metavar="DATA", help="The same as -d.")]
DataRaw = Annotated[Texts, typer.Option("--data-raw", metavar="TEXT", help="As -d, but @ is text.")]
DataUrlencode = Annotated[
    Texts, typer.Option("--data-urlencode", metavar="NAME=TEXT", help="As -d, but URL-encoded.")
]
Form = Annotated[
    Texts,
    typer.Option("-F", "--form", metavar="NAME=TEXT", help="A form field. NAME=@FILE uploads."),
]
JsonBody = Annotated[Texts, typer.Option(JSON_BODY, hidden=True)]
JsonOrBody = Annotated[
    bool, typer.Option("--json", help="Print JSON. Before {…}, […] or @file, send that as JSON.")
]
Get = Annotated[bool, typer.Option("-G", "--get", help="Put the data in the query.")]
User = Annotated[
    str | None, typer.Option("-u", "--user", metavar="USER:PASSWORD", help="A Basic login.")
]
UserAgent = Annotated[
    str | None, typer.Option("-A", "--user-agent", metavar="NAME", help="The User-Agent header.")
]
Location = Annotated[bool, typer.Option("-L", "--location", help="Follow redirects.")]
Output = Annotated[
    str | None, typer.Option("-o", "--output", metavar="FILE", help="Save the content here.")
]
Include = Annotated[bool, typer.Option("-i", "--include", help="Start with the answer's headers.")]
Fail = Annotated[bool, typer.Option("-f", "--fail", help="Print no body of an HTTP error.")]
MaxTime = Annotated[
    float | None,
    typer.Option("-m", "--max-time", metavar="SECONDS", help="Give up after this long in all."),
]
Silent = Annotated[bool, typer.Option("-s", "--silent", help="Do not say what a success cost.")]
ShowError = Annotated[bool, typer.Option("-S", "--show-error", help="Show errors, as always.")]
Compressed = Annotated[bool, typer.Option("--compressed", help="Allow compression, as always.")]


def with_json_body(arguments: list[str]) -> list[str]:
    """Renames each `--json` that is curl's, so that any that is left means "print JSON"."""
    renamed = []
    for argument, following in zip_longest(arguments, arguments[1:], fillvalue=""):
        flag, equals, value = argument.partition("=")
        has_body = (value if equals else following).lstrip().startswith(("{", "[", "@"))
        renamed.append(JSON_BODY + equals + value if flag == "--json" and has_body else argument)
    return renamed


class CurlCommand(Command):
    """Keeps the order of the body flags, which the parser groups by name, in `meta["data"]`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        args = args[args[:1] == ["curl"] :]  # A whole command may be pasted after `guard402 pay`.
        try:
            values, _, order = self.make_parser(ctx).parse_args(list(args))
        except typer.TyperException as error:
            if not hasattr(error, "possibilities"):  # Only an unknown flag has them.
                raise
            advice = "For any other flag of curl's: guard402 run -- curl …"
            ctx.fail(f"{error.format_message()}\n{advice}")
        ctx.meta["data"] = list(_body_flags(values, order))
        return super().parse_args(ctx, args)


def _body_flags(values: dict[str, Any], order: list[Any]) -> Iterator[tuple[str, str]]:
    for option in order:
        if (flag := option.opts[-1]) in _BODY_FLAGS:
            yield "--json" if flag == JSON_BODY else flag, values[option.name].pop(0)
