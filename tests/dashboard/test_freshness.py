"""No page outlives what it shows: after a change, an outage, a restart, or Back."""

import os
import re
import signal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from hessflow import open_store
from hessflow.dashboard import source
from hessflow.dashboard.catalogue import Catalogue
from hessflow.dashboard.routes import PAGES
from hessflow.store.collection import Collection
from hessflow.store.mongodb import MongoCollection
from hessflow.store.sqlite import SQLiteCollection
from tests.campaigns import wait_until
from tests.dashboard.browsing import CONTROLS_ARE_AS_SERVED, TOKEN, follow
from tests.dashboard.study import client_of, listed_ids, page_of, words

NAMES = ["O fcc", "O hcp", "N fcc", "O2", "slab"]


def labelled(document, *pairs):
    return document.model_copy(update={"label_pairs": list(pairs)})


def long_ago(location):
    """Or a file would be read anew for having been written just now."""
    if "://" not in location:
        os.utime(location, (1e9, 1e9))


def test_the_next_request_sees_any_change(store, location, documents, monkeypatch):
    first, second = documents["O fcc"], documents["O2"]
    store.save(first, second)
    client, readings, read = client_of(location), [], Catalogue.updated
    monkeypatch.setattr(Catalogue, "updated", lambda *call: readings.append(1) or read(*call))

    def table(**query):
        long_ago(location)
        return words(page_of(client, "/results", **query).get_element_by_id("results"))

    assert "O2(g)" in table()
    count = len(readings)
    assert second.id in client.get("/results.csv").text
    assert len(readings) == count  # as nothing was written
    store.remove([second.id])
    assert second.id not in client.get("/results.csv").text
    assert "O2(g)" not in table()
    for old, new in (("run=0", "run=1"), ("run=1", "run=2")):
        store.save(labelled(first, new))
        store.remove_labels(first.id, [old])
        assert new in table(label=new)
        assert new not in table(label=old)
    store.collection.change([({"_id": first.id}, {"summary.flags": ["unconverged"]})])
    assert "unconverged" in table()
    store.replace(first.model_copy(update={"source": "renamed.traj"}))
    assert "renamed.traj" in table()


def test_a_file_that_is_replaced_is_read_anew(documents):
    for name in ("O2", "N2"):
        with open_store(f"{name}.db") as store:
            store.save(documents[name])
    client = client_of("O2.db")
    for name in ("O2", "N2"):
        Path("O2.db").write_bytes(Path(f"{name}.db").read_bytes())
        long_ago("O2.db")
        assert listed_ids(page_of(client, "/results")) == [documents[name].id]


def test_a_database_that_keeps_no_count_of_writes_is_checked_each_time(
    store, location, documents, monkeypatch
):
    for kind in (MongoCollection, SQLiteCollection):
        monkeypatch.setattr(kind, "write_mark", Collection.write_mark)
        monkeypatch.setattr(kind, "stamps", Collection.stamps)
    store.save(documents["O2"])
    client = client_of(location)
    assert not listed_ids(page_of(client, "/results", search="run=1"))
    store.save(labelled(documents["O2"], "run=1"))
    assert listed_ids(page_of(client, "/results", search="run=1"))


def test_an_updated_catalogue_equals_a_new_one(documents):
    def content(catalogue):
        found = catalogue.table.summaries
        assert list(catalogue.frame.get("id", [])) == found["id"]
        return catalogue.revision, sorted(
            zip(found["id"], found.get("label_pairs", []), strict=True)
        )

    @given(st.lists(st.tuples(st.sets(st.sampled_from(NAMES)), st.integers(0, 2)), max_size=4))
    def check(changes):
        nonlocal catalogue
        for names, label in changes:
            chosen = [documents[name] for name in sorted(names)]
            if label:
                store.save(*(labelled(each, f"run={label}") for each in chosen))
            else:
                store.remove([each.id for each in chosen])
            catalogue = catalogue.updated(store)
        assert content(catalogue) == content(Catalogue().updated(store))

    catalogue = Catalogue()
    with open_store("a.db") as store:
        check()


@pytest.mark.parametrize("fault", ["killed", "frozen"])
def test_an_outage_is_explained_without_the_password_and_then_ends(
    mongod, documents, monkeypatch, fault
):
    with open_store(uri := mongod.uri()) as store:
        store.save(documents["O2"])
    client = client_of(uri)
    assert client.get("/").status_code == 200
    mongod.kill() if fault == "killed" else mongod.process.send_signal(signal.SIGSTOP)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(source, "PATIENCE", 0.2)
            pages = [client.get(path) for path in ("/", "/results", "/results.csv", "/revision")]
            pages.append(client_of(uri).get("/"))
    finally:
        mongod.start() if fault == "killed" else mongod.process.send_signal(signal.SIGCONT)
    for page in pages:
        assert page.status_code == 503
        assert "Check that the database is running" in page.text
        assert mongod.secret not in page.text
    wait_until(lambda: client.get("/results").status_code == 200)
    wrong = client_of(uri.replace(mongod.secret, f"{mongod.secret}x")).get("/").text
    assert "Authentication failed" in wrong
    assert mongod.secret not in wrong


def test_an_open_page_says_what_has_happened_and_recovers(visit, site, problems, documents):
    def banner(id):
        with page.expect_response("**/revision"):
            page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        page.wait_for_function("() => !checking")
        expect(page.locator(f".banner:visible{id and '#'}{id}")).to_have_count(int(bool(id)))

    with open_store(location := str(Path("a.db").absolute())) as store:
        store.save(documents["O2"])
    page = visit(location, "/results")
    site.show(location)  # a restart with a lasting token
    banner("")
    with open_store(location) as store:
        store.save(documents["N2"])
    banner("changed")
    site.show(location, token=TOKEN[::-1])
    banner("locked")
    follow(page, "Enter it")
    page.get_by_label("Token").fill(f"{site.home}/?token={TOKEN[::-1]}")
    page.get_by_role("button", name="Open").click()
    expect(page.locator("#results")).to_contain_text("N2(g)")
    Path("a.db").rename("away.db")
    banner("unreadable")
    follow(page, "See why")
    expect(page.get_by_role("alert")).to_contain_text("there is no store")
    Path("away.db").rename("a.db")
    expect(page.locator("#results")).to_contain_text("N2(g)")
    problems[:] = [each for each in problems if "status of 40" not in each]


def test_a_busy_server_is_waited_for(visit, study):
    page, held = visit(study[0], "/surfaces"), []
    page.clock.install()
    page.route("**/revision", lambda route: held.append(route))
    page.reload()
    with page.expect_request("**/revision"):
        page.clock.run_for(30_000)
    expect(page.locator(".banner:visible")).to_have_id("slow")
    (question,) = held
    question.continue_()
    expect(page.locator(".banner:visible")).to_have_count(0)


def test_after_back_every_control_is_as_its_page_was_served(visit, study, documents):
    page, tried = visit(study[0]), set()
    # Drawing takes most of the time, and has no part in this.
    page.route(
        re.compile(r"(?<!/page)\.js$"), lambda route: route.fulfill(content_type="text/javascript")
    )
    paths = [route.path for route in PAGES.values() if "<" not in route.path]
    for path in (*paths, f"/system/{documents['O2'].id}"):
        page.goto(path)
        if not page.locator("form select[name]").count():
            continue
        page.evaluate("""() => {
            for (const box of document.querySelectorAll("form [type=checkbox]")) box.checked = true;
        }""")
        if (temperature := page.locator("[name=temperature]:visible")).count():
            temperature.fill("700")
        with page.expect_navigation():
            page.locator("form select[name]:has(option + option)").last.select_option(index=1)
        page.go_back()
        page.wait_for_function(f"() => {CONTROLS_ARE_AS_SERVED}")
        page.wait_for_timeout(100)  # in which a browser might yet restore them
        assert page.evaluate(CONTROLS_ARE_AS_SERVED), path
        tried.add(path)
    assert {"/results", "/accuracy", "/reactions"} < tried


def test_the_csv_file_follows_what_is_typed(visit, study):
    page = visit(study[0], "/results?sort=energy")
    page.get_by_label("Temperature").fill("650")
    page.get_by_label("Search").fill("O2(g)")
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    content = Path(download.value.path()).read_bytes()
    assert content.startswith(b"\xef\xbb\xbfid,")
    (row,) = content.splitlines()[1:]
    assert b",650.0," in row
