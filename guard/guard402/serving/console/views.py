"""Renders one view, together with the parts of the page that are always shown."""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlencode

from guard402.facade import approvals
from guard402.facade.guard import Guard
from guard402.model import limits
from guard402.model.addresses import as_written
from guard402.model.times import ago
from guard402.purchase.payment import cost_of
from guard402.serving.console.agents import agents_view
from guard402.serving.console.held import held_view
from guard402.serving.console.sellers import seller_view, sellers_view
from guard402.serving.console.spend import spend_view
from guard402.serving.pages.rendering import environment

# Each gives the values for the template of its name.
VIEWS: dict[str, Callable[[Guard, Mapping[str, str]], dict[str, Any]]] = {
    "held": held_view,
    "spend": spend_view,
    "sellers": sellers_view,
    "seller": seller_view,
    "agents": agents_view,
}


def render_view(guard: Guard, name: str, query: Mapping[str, str]) -> str:
    template = environment("guard402.serving.console").get_template(f"{name}.html")
    return template.render(
        VIEWS[name](guard, query),
        view=name,
        query=query,
        held=approvals.count_waiting(guard._store),
        frozen=guard.frozen,
        top=limits.CONSOLE_TOP_ROWS,
        ago=ago,
        as_written=as_written,
        cost_of=cost_of,
        address=_address,
    )


def _address(path: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path
