"""The dialects that guard402 speaks. In each list, the commonest comes first."""

from guard402.dialects.dialect import Dialect
from guard402.dialects.http import OverHttp
from guard402.dialects.mcp import OverMcp

HTTP_DIALECTS: list[Dialect] = [OverHttp(2), OverHttp(1)]
MCP_DIALECTS: list[Dialect] = [OverMcp(2), OverMcp(1)]


def dialect_named(dialect_id: str) -> Dialect:
    """The dialect with the id that a payment was stored with."""
    return next(each for each in (*HTTP_DIALECTS, *MCP_DIALECTS) if each.id == dialect_id)
