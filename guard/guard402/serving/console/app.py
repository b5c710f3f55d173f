"""The console's routes: the empty page with its files, the views, and the actions."""

from collections.abc import Callable, Mapping
from importlib.resources import files

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from guard402.facade.guard import Guard
from guard402.facade.reloading import LiveGuard
from guard402.model.errors import GuardError, InputError
from guard402.model.text import printable
from guard402.serving.console.access import Access
from guard402.serving.console.actions import ACTIONS
from guard402.serving.console.views import VIEWS, render_view
from guard402.serving.pages.rendering import environment, stylesheet

_HERE = "guard402.serving.console"

Handler = Callable[[Guard, str, Mapping[str, str]], Response]


def console_app(live: LiveGuard, secret: str) -> ASGIApp:
    public = _public_files()

    def file(request: Request) -> Response:
        content, media_type = public[request.scope["path"]]
        return Response(content, media_type=media_type)

    def route(folder: str, name: str, method: str, handle: Handler) -> Route:
        def endpoint(request: Request) -> Response:  # Starlette runs it on a worker thread.
            live.refresh()
            try:
                with live.use() as guard:
                    return handle(guard, name, request.query_params)
            except GuardError as error:
                status = 400 if isinstance(error, InputError) else 503
                return PlainTextResponse(printable(str(error)), status)

        return Route(f"/{folder}/{name}", endpoint, methods=[method])

    routes = [
        *(Route(path, file) for path in public),
        *(route("views", name, "GET", _view) for name in VIEWS),
        *(route("actions", name, "POST", _action) for name in ACTIONS),
    ]
    return Access(Starlette(routes=routes), secret, public)


def _view(guard: Guard, name: str, query: Mapping[str, str]) -> Response:
    return HTMLResponse(render_view(guard, name, query))


def _action(guard: Guard, name: str, query: Mapping[str, str]) -> Response:
    return PlainTextResponse(printable(ACTIONS[name](guard, query)))


def _public_files() -> dict[str, tuple[str, str]]:
    """They hold nothing of the operator's, since a browser asks for them without the secret."""

    def static(name: str) -> str:
        return files(_HERE).joinpath("static", name).read_text("utf-8")

    return {
        "/": (environment(_HERE).get_template("console.html").render(), "text/html"),
        "/console.css": (stylesheet() + static("console.css"), "text/css"),
        "/console.js": (static("console.js"), "text/javascript"),
        "/icon.svg": (static("icon.svg"), "image/svg+xml"),
    }
