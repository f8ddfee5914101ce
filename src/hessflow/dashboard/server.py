"""Serve the dashboard: who may look, the routes, and what every page does about errors."""

import gc
import logging
import os
import re
import secrets
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from importlib.resources import files
from threading import Thread
from traceback import format_exception
from typing import Any
from urllib.parse import urlencode, urlsplit

from flask import Flask, Response, make_response, redirect, render_template, request, send_file
from jinja2 import StrictUndefined
from waitress import create_server
from werkzeug import Response as BaseResponse
from werkzeug.exceptions import HTTPException

from hessflow.dashboard import wording
from hessflow.dashboard.routes import CONTROLS, DOWNLOADS, PAGES
from hessflow.dashboard.source import NoResultsError, Source
from hessflow.dashboard.urls import RULES, here, link, system_url
from hessflow.errors import (
    CommandLineWording,
    HessflowError,
    PageWording,
    SettingsError,
    StoreUnreachableError,
    setting,
    without_password,
    worded_for,
)

LOOPBACK = ("localhost", "127.0.0.1", "::1")
HEADERS = {
    # Plotly styles its figures inline, and saves them as images through data and blob URLs.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
STATUSES = {NoResultsError: 200, StoreUnreachableError: 503}
PLOTLY = files("plotly") / "package_data" / "plotly.min.js"
# Not an option: other users can read a process's command line.
TOKEN_VARIABLE = "HESSFLOW_DASHBOARD_TOKEN"
FOR_SIGNING_IN = ("/static/style.css", "/static/icon.svg")
EVERY_INTERFACE = ("0.0.0.0", "::")


def _protect(app: Flask, token: str | None, hosts: Collection[str]) -> None:
    """Answer only under a loopback name or one of ``hosts``, and only to holders of ``token``."""
    allowed = {*LOOPBACK, *map(str.lower, hosts)}

    @app.before_request
    def admit() -> BaseResponse | None:
        address = urlsplit(f"//{request.host}")
        if address.hostname not in allowed:
            with worded_for(CommandLineWording()):
                advice = (
                    f"Use localhost, or start the dashboard with {setting('allow_host', 'NAME')}.\n"
                )
            return Response(f"Unknown host name. {advice}", 403, mimetype="text/plain")
        if token is None:
            return None
        # Browsers share cookies between ports, and each dashboard has its own token.
        cookie = f"hessflow-{address.netloc.rpartition(':')[2].strip(']')}"
        offered, others = request.args.get("token"), request.args.to_dict()
        others.pop("token", None)
        # It may be pasted with the address around it, or with the whole line that was printed.
        pasted = (offered or request.cookies.get(cookie, "")).rpartition("token=")[2]
        if not secrets.compare_digest(
            re.split(r"[\s&#]", pasted.strip())[0].encode(), token.encode()
        ):
            if request.endpoint == "static" and request.path in FOR_SIGNING_IN:
                return None
            return make_response(render_template("login.html", kept=others, wrong=offered), 401)
        if not offered:
            return None
        # The token leaves the address bar, so that a view's URL can be shared without it.
        path = request.path if request.endpoint else "/"
        response = redirect(f"{path}?{urlencode(others)}".rstrip("?"))
        response.set_cookie(cookie, token, httponly=True, samesite="Lax")
        return response

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response


def create_app(source: Source, token: str | None, hosts: Collection[str] = ()) -> Flask:
    """Make the web application; ``token`` and ``hosts`` are as for `_protect`."""
    app = Flask(__name__)
    app.jinja_env.undefined = StrictUndefined
    app.jinja_env.filters.update(wording.FILTERS)
    app.jinja_env.globals.update(here=here, link=link, system_url=system_url)
    app.jinja_env.globals.update(source=source, rules=RULES, pages=PAGES)
    _protect(app, token, hosts)
    for name, route in PAGES.items():
        app.add_url_rule(route.path, name, partial(_page, name, source))
    for name, (path, make) in DOWNLOADS.items():
        app.add_url_rule(path, name, partial(make, source))

    @app.get("/plotly.js")
    def plotly() -> Response:
        return send_file(str(PLOTLY), "text/javascript")

    @app.get("/revision")
    def revision() -> str:
        """An open page asks whether it is out of date."""
        return str(source.results.latest().revision)

    @app.errorhandler(HessflowError)
    def failed(error: HessflowError) -> tuple[str, int]:
        return render_template("page.html", error=error), STATUSES.get(type(error), 400)

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[str, int]:
        return render_template("page.html", error=error.description), error.code or 400

    @app.errorhandler(Exception)
    def broken(error: Exception) -> tuple[str, int]:
        """Flask would log the traceback as it is, with any password that it quotes."""
        app.logger.error("%s", without_password("".join(format_exception(error))))
        return render_template("page.html", error="this view failed; the terminal says why"), 500

    return app


def _page(name: str, source: Source, /, **path: str) -> tuple[str, int]:
    """A page that fails keeps what was filled so far, such as the form that can put it right."""
    page: dict[str, Any] = {"error": None, "revision": "unreadable"}
    try:
        page["revision"] = source.results.latest().revision
        with worded_for(PageWording(PAGES[name].command, CONTROLS)):
            PAGES[name].fill(page, source, **path)
    except HessflowError as error:
        page["error"] = error
        return render_template(f"{name}.html", **page), STATUSES.get(type(error), 400)
    return render_template(f"{name}.html", **page), 200


def _read_ahead(source: Source) -> None:
    """Read the store while the user opens a browser, which will show any error."""
    with suppress(HessflowError):
        source.catalogue().flag_counts  # noqa: B018  (which evaluates the energy maps)
    gc.freeze()  # or each full collection would go through every result


def serve(
    source: Source,
    host: str,
    port: int,
    allowed_hosts: Sequence[str],
    with_token: bool,
    announce: Callable[[str], None],
) -> None:
    """Serve the dashboard until interrupted. ``announce`` gets the URL to open, once it works."""
    if not with_token and host not in LOOPBACK:
        raise SettingsError(
            f"{setting('no_token', True)} on {host} would show the store to the whole network"
        )
    chosen = os.environ.get(TOKEN_VARIABLE)
    if chosen is not None and not re.fullmatch(r"[\w-]{16,}", chosen, re.ASCII):
        raise SettingsError(f"{TOKEN_VARIABLE} needs 16 or more letters and digits")
    token = (chosen or secrets.token_hex(24)) if with_token else None
    # A name can stand for two addresses, and another user could take the one that we do not.
    address = "127.0.0.1" if host == "localhost" else host
    shown = "127.0.0.1" if host in EVERY_INTERFACE else address
    app = create_app(source, token, [shown, *allowed_hosts])
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # requests may wait their turn
    try:
        server = create_server(app, host=address, port=port, max_request_body_size=1)
    except (OSError, ValueError) as error:
        raise SettingsError(
            f"cannot listen on {host}, port {port} ({error}); "
            f"try another {setting('port')}, or 0 for any"
        ) from None
    # NumPy gives up the GIL at every step, and by default waits 5 ms to get it back from a reading.
    sys.setswitchinterval(2e-4)
    Thread(target=_read_ahead, args=[source], daemon=True).start()
    port = getattr(server, "effective_port", port)
    query = f"?token={token}" if token and not chosen else ""  # a chosen one stays out of logs
    announce(f"http://{f'[{shown}]' if ':' in shown else shown}:{port}/{query}")
    server.run()
