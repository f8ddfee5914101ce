"""Every page and file on MongoDB with a password, through a forwarded port, and in Firefox."""

import os
import shutil
import socket
from contextlib import contextmanager, suppress
from http.cookiejar import CookieJar
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread
from urllib.parse import quote, unquote, urlencode, urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest
from lxml import html

from hessflow import copy_results, open_store, submit
from hessflow.dashboard.routes import DOWNLOADS, PAGES
from tests.campaigns import distinct_jobs
from tests.dashboard.browsing import CONTROLS_ARE_AS_SERVED, TOKEN
from tests.dashboard.firefox import Firefox
from tests.dashboard.study import STEPS, page_of, words


@pytest.fixture(scope="module")
def paths(client):
    """An address of each page and each file, by name. Those with an id are found in links."""
    routes = client.application.url_map.bind("localhost")
    found = {name: route.path for name, route in PAGES.items() if "<" not in route.path}
    found["reactions"] += f"?{urlencode({'steps': STEPS})}"
    unread = list(found)
    while unread:
        for link in page_of(client, found[unread.pop()]).xpath(
            "//a[starts-with(@href, '/')]/@href"
        ):
            name, _ = routes.match(unquote(urlsplit(link).path))
            if name not in found:
                found[name] = link
                unread += [name] if name in PAGES else []
    assert found.keys() == PAGES.keys() | DOWNLOADS.keys()
    return found


@contextmanager
def forwarded(port):
    """Another loopback port that leads to this one, as with `ssh -L`."""

    def relay(origin, target):
        with suppress(OSError):
            while data := origin.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Tunnel(BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as far:
                Thread(target=relay, args=(self.request, far), daemon=True).start()
                relay(far, self.request)

    with ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads = True
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def test_a_protected_server_shows_what_a_file_does_through_a_tunnel(
    mongod, site, study, client, paths
):
    copy_results(study[0], uri := mongod.uri())
    submit(distinct_jobs(1), uri, uri)
    with open_store(uri) as store:  # the dashboard needs no more than this
        login = {"pwd": mongod.password, "roles": ["read"]}
        database = store.job_store.docs_store._collection.database
        database.command("createUser", "reader", **login)
    site.show(uri.replace("tester:", "reader:").partition("?")[0])
    opener = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
    with forwarded(site.port) as port:
        home = f"http://localhost:{port}"
        with opener.open(f"{home}/?token={TOKEN}") as entered:
            assert entered.url == f"{home}/"
            assert b"0 of 1 done" in entered.read()
        for name, path in paths.items():
            with opener.open(home + quote(path, safe="/?&=%+")) as response:
                body = response.read()
            for private in (mongod.secret, f":{site.port}/", TOKEN):
                assert private.encode() not in response.headers.as_bytes() + body, name
            if name in DOWNLOADS:
                assert sorted(body.splitlines()) == sorted(client.get(path).data.splitlines()), name
            elif PAGES[name].command != "status":  # the file has no launchpad
                shown, expected = html.fromstring(body.decode()), page_of(client, path)
                assert not shown.xpath("//*[@role='alert']"), name
                tables = [[words(row) for row in page.iter("tr")] for page in (shown, expected)]
                assert sorted(tables[0]) == sorted(tables[1]), name


def test_every_page_is_drawn_in_firefox(site, study, paths, tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "no Firefox; `make test` installs it"
        )
    site.show(study[0])
    plots = 0
    with forwarded(site.port) as port, Firefox(program, tmp_path) as firefox:
        home = f"http://127.0.0.1:{port}"
        firefox.send("Navigate", url=f"{home}/?token={TOKEN}")
        for name in PAGES:
            firefox.send("Navigate", url=home + paths[name])
            assert firefox.evaluate("document.querySelector('nav [aria-current]').innerText"), name
            assert firefox.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
            count = firefox.evaluate("document.querySelectorAll('[data-figure]').length")
            firefox.wait_for(f"document.querySelectorAll('.drawn').length == {count}")
            plots += count
        # Firefox keeps a form's state through Back and even through a reload.
        firefox.send("Navigate", url=f"{home}/results")
        firefox.evaluate(
            "document.forms[0].rule.selectedIndex = 1, document.forms[0].requestSubmit()"
        )
        firefox.wait_for("location.search.includes('rule') && document.readyState == 'complete'")
        for command in ("Back", "Refresh"):
            firefox.send(command)
            firefox.wait_for(f"!location.search && {CONTROLS_ARE_AS_SERVED}")
            firefox.evaluate("document.forms[0].temperature.value = 700")
    assert plots > 5
