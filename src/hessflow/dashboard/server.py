"""Serve the dashboard."""

import logging
import os
import re
import secrets
import sys
from collections.abc import Callable, Sequence

from waitress import create_server

from hessflow.dashboard.access import LOOPBACK
from hessflow.dashboard.app import create_app
from hessflow.dashboard.source import Source
from hessflow.errors import SettingsError

# Not an option: other users can read a process's command line.
TOKEN_VARIABLE = "HESSFLOW_DASHBOARD_TOKEN"
EVERY_INTERFACE = ("0.0.0.0", "::")


def serve(
    source: Source,
    host: str,
    port: int,
    allowed_hosts: Sequence[str],
    with_token: bool,
    announce: Callable[[str], None],
) -> None:
    """Until interrupted. ``announce`` gets the URL to open, once it works."""
    if not with_token and host not in LOOPBACK:
        raise SettingsError(f"--no-token on {host} would show the store to the whole network")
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
            f"cannot listen on {host}, port {port} ({error}); try another --port, or 0 for any"
        ) from None
    # NumPy gives up the GIL at every step, and by default waits 5 ms to get it back from a reading.
    sys.setswitchinterval(2e-4)
    source.results.refresh_in_background()
    source.progress.refresh_in_background()
    port = getattr(server, "effective_port", port)
    query = f"?token={token}" if token and not chosen else ""  # a chosen one stays out of logs
    announce(f"http://{f'[{shown}]' if ':' in shown else shown}:{port}/{query}")
    server.run()
