import os
import re
import shutil

import pytest
from playwright.sync_api import Error, sync_playwright

from hessflow import open_store
from hessflow.dashboard import source
from tests.dashboard.browsing import PATIENCE, TOKEN, Site
from tests.dashboard.study import client_of, fill

FLAGS = [
    *("--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-gpu-compositing"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """However loaded this machine is."""
    monkeypatch.setattr(source, "PATIENCE", 60)


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """Read-only: where the store is, and its documents by name."""
    location = str(tmp_path_factory.mktemp("dashboard") / "results.db")
    with open_store(location) as store:
        return location, fill(store)


@pytest.fixture(scope="session")
def documents(study):
    return study[1]


@pytest.fixture(scope="session")
def client(study):
    return client_of(study[0])


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        installed = shutil.which("chromium") or shutil.which("google-chrome")
        try:  # else Playwright's own
            launched = playwright.chromium.launch(executable_path=installed, args=FLAGS)
        except Error as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(f"no Chromium, which `make test` installs: {error.message[:80]}")
        yield launched


@pytest.fixture(scope="session")
def site():
    served = Site()
    yield served
    served.close()


@pytest.fixture
def problems():
    """The console's errors and any requests elsewhere. A test clears those that it expects."""
    return []


@pytest.fixture
def visit(browser, site, problems):
    """Serves a store, signs in, and returns the page at a path. `goto` takes other paths."""
    # Without a GPU, a mode in motion takes a whole core.
    page = browser.new_page(
        base_url=site.home, viewport={"width": 1366, "height": 768}, reduced_motion="reduce"
    )
    page.set_default_timeout(PATIENCE)
    allowed = re.compile(rf"(blob:)?{re.escape(site.home)}/(?!planted)")
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("request", lambda sent: allowed.match(sent.url) or problems.append(sent.url))

    def opened(location, path="/", launchpad=None):
        site.show(location, launchpad)
        page.goto(f"{path}{'&' if '?' in path else '?'}token={TOKEN}")
        assert TOKEN not in page.url
        return page

    yield opened
    page.close()
    assert not problems
