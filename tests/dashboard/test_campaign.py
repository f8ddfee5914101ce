"""The Campaign page, on a real launchpad."""

from playwright.sync_api import expect

from hessflow import MLVibrationMaker, dismiss_failures, submit
from hessflow.dashboard.pages import failures
from hessflow.engines.campaign.launchpad import open_launchpad
from tests.campaigns import distinct_jobs, finish, start
from tests.dashboard.browsing import follow
from tests.dashboard.study import MARKUP, client_of, page_of, words
from tests.systems import on_platinum


def test_an_open_campaign_follows_its_jobs(visit, mongod):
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
    page.get_by_text("Folder and traceback").click()
    expect(page.locator("details")).to_contain_text("potentialemt")
    expect(page.locator("details pre")).to_contain_text("Traceback (most recent call last)")
    assert page.evaluate("window.neverReloaded")
    assert mongod.secret not in page.content()
    dismiss_failures(store=uri)
    expect(page.locator("#jobs")).to_contain_text("2 of 2 done")
    follow(page, "1 that since succeeded or were dismissed")
    expect(page.locator("#alike")).to_contain_text("was dismissed")


def test_every_input_of_a_cause_can_be_seen(mongod, monkeypatch):
    submit(distinct_jobs(12), uri := mongod.uri(), uri)
    trace = {"_stacktrace": f"Traceback\nKeyError: {uri}"}
    with open_launchpad(uri) as launchpad:  # as FireWorks leaves a job that it cannot load
        launchpad.fireworks.update_many(
            {}, {"$set": {"state": "FIZZLED", "spec._exception_details": trace}}
        )
    monkeypatch.setattr(failures, "ROWS", 7)
    client, listed = client_of(uri), []
    link = page_of(client, "/").xpath("//a[.='All 12 inputs']/@href")
    while link:
        page = page_of(client, link[0])
        assert "KeyError: mongodb://tester:***@" in words(page.find(".//pre"))
        assert mongod.secret not in words(page)
        listed += page.xpath("//*[@id='alike']//td[1]/text()")
        link = page.xpath("//a[.='Next']/@href")
    assert listed == [str(number) for number in range(1, 13)]
    assert "not a failed job" in words(page_of(client, "/failures", job=13))
