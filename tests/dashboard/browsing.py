"""What the tests in a browser share. The `visit` fixture opens a page."""

from threading import Thread

from playwright.sync_api import expect
from werkzeug.serving import make_server

from hessflow.dashboard.server import create_app
from hessflow.dashboard.source import Source

TOKEN = "0123456789abcdef"
PATIENCE = 90_000  # ms, for a loaded machine
CONTROLS_ARE_AS_SERVED = """[...document.forms].flatMap((form) => [...form]).every((each) =>
    each.type === "checkbox" ? each.checked === each.defaultChecked
    : !each.options ? each.value === (each.defaultValue ?? each.value)
    : each.selectedIndex === Math.max(0, [...each.options].findIndex((o) => o.defaultSelected)))"""

expect.set_options(timeout=PATIENCE)


class Site:
    """One server on a loopback port, which shows one store at a time."""

    def __init__(self):
        self.app = None
        self._server = make_server("127.0.0.1", 0, lambda *call: self.app(*call), threaded=True)
        self.port = self._server.port
        self.home = f"http://127.0.0.1:{self.port}"
        Thread(target=self._server.serve_forever, daemon=True).start()

    def show(self, location, launchpad=None, token=TOKEN):
        """As if the dashboard were started anew."""
        self.app = create_app(Source(location, launchpad), token)

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def follow(page, link):
    with page.expect_navigation():
        page.get_by_role("link", name=link, exact=True).first.click()
