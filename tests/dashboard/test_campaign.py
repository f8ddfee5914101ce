"""The Campaign page, on a real launchpad."""

from playwright.sync_api import expect

from hessflow import MLVibrationMaker, open_store, submit
from tests.campaigns import distinct_jobs, finish, start
from tests.dashboard.browsing import follow
from tests.dashboard.study import MARKUP
from tests.systems import on_platinum


def test_an_open_campaign_follows_its_jobs(visit, mongod, documents):
    uri = mongod.uri()
    doomed = MLVibrationMaker("emt").make(on_platinum("S", 1.8), source=MARKUP)
    submit([*distinct_jobs(2), doomed], uri, uri)
    worker = start("hessflow", "worker", "--store", uri)
    page = visit(uri)
    page.evaluate("window.neverReloaded = true")
    expect(page.locator("#jobs")).to_contain_text("of 3 done")
    finish(worker)
    expect(page.locator("#jobs")).to_contain_text("2 of 3 done")
    expect(page.locator(".cause")).to_contain_text("parameters for S")
    expect(page.locator("#jobs")).to_contain_text(MARKUP)
    expect(page.locator("main")).to_contain_text("2 in the store")
    assert page.evaluate("window.neverReloaded")
    assert mongod.secret not in page.content()
    page.clock.install()
    follow(page, "Results")
    expect(page.locator("#changed")).to_be_hidden()
    with open_store(uri) as store:
        store.save(documents["O2"])
    page.clock.fast_forward(6000)
    follow(page, "Reload")
    expect(page.locator("#results")).to_contain_text("O2(g)")
