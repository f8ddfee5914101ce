"""In a browser: what plots and the 3D view show, how they are saved, and where a click leads."""

from pathlib import Path

import numpy as np
from lxml import etree
from matplotlib.image import imread
from playwright.sync_api import expect

from hessflow import compare, open_store
from tests.analysis.reactions.surfaces import changed
from tests.dashboard.browsing import follow
from tests.dashboard.study import DFT, MARKUP, with_hessian
from tests.dashboard.test_browser import click_point, shows


def saved(page, title, format):
    with page.expect_download() as download:
        page.get_by_label(f"Save {title} as {format}", exact=True).click()
    download.value.save_as(download.value.suggested_filename)
    return Path(download.value.suggested_filename)


def brightness(page, selector, property):
    colour = page.locator(selector).first.evaluate(f"each => getComputedStyle(each).{property}")
    return np.mean([float(each) for each in colour[4:-1].split(",")[:3]]) / 255


def test_a_saddle_plays_its_path_in_the_dark_and_is_saved_light(visit, study, documents):
    page = visit(study[0], f"/system/{documents['band'].id}?temperature=1300")
    shows(page, documents["band"], plots=5)
    expect(page.locator("#sides")).to_contain_text("Au* hollow ⇌ Au* hollow")
    expect(page.locator("#details")).to_contain_text("joins the given end points")
    expect(page.locator(".player")).to_contain_text("between them are interpolated")
    assert brightness(page, ".card", "backgroundColor") > 0.9
    page.emulate_media(color_scheme="dark")
    expect(page.locator(".xtitle").first).to_have_css("fill", "rgb(225, 231, 238)")
    assert brightness(page, ".card", "backgroundColor") < 0.2
    assert brightness(page, ".main-svg", "backgroundColor") < 0.2

    place, canvas = page.locator("output"), page.locator("#viewer canvas")
    expect(place).to_have_text(f"saddle, {documents['band'].barriers_ev[0]:.2f} eV")
    at_the_top = canvas.evaluate("canvas => canvas.toDataURL()")
    page.get_by_label("Place on the path").press("Home")
    expect(place).to_have_text("initial side, 0.00 eV")
    assert canvas.evaluate("canvas => canvas.toDataURL()") != at_the_top
    picture = saved(page, "Structure", "PNG")
    assert picture.name.startswith("Reaction-path-initial-side")
    pixels = imread(picture)[..., :3]
    assert pixels.shape[:2] == (1080, 1920)
    assert pixels[-1, -1].min() == 1
    assert (pixels[300:, 600:1300].min(axis=2) < 0.9).mean() > 0.2
    page.get_by_role("button", name="Play").click()
    expect(page.get_by_label("Place on the path")).not_to_have_value("0")
    page.get_by_role("button", name="Pause").click()

    svg = etree.parse(saved(page, "Gibbs terms", "SVG")).getroot()
    assert (svg.get("width"), svg.get("height")) == ("960", "540")
    assert "rgb(255, 255, 255)" in svg[0].get("style")
    texts = " ".join(svg.itertext())
    assert all(each in texts for each in ("Gibbs terms", "Au‡", "emt, floor rule", "ZPE", "1400"))


def test_accuracy_chooses_as_compare_and_opens_the_point_that_is_clicked(visit, documents):
    names = "O fcc", "O hcp", "N fcc", "H fcc"
    other = DFT | {"name": "vasp:PBE", "fingerprint": "pbe"}
    worse = {"name": MARKUP, "fingerprint": "worse"}
    near = with_hessian(documents["N fcc"], worse, matrix=1.01 * documents["N fcc"].hessian.matrix)
    with open_store("two.db") as store:
        store.save(*(documents[name] for name in names[2:]), near)
        store.save(*(documents[f"DFT {name}"] for name in names[2:]))
        store.save(*(changed(documents[names[n % 2]], n, other) for n in range(4)))
        store.save(changed(documents["H fcc"], 0, worse))
        expected = compare(store)
    page = visit("two.db", "/accuracy")
    expect(page.get_by_label("Reference").first).to_have_value(expected.reference)
    expect(page.locator("tr.best")).to_contain_text(expected.table["method"][0])
    expect(page.locator("tr.best")).to_contain_text("on few systems")
    assert "interval of G" not in page.locator("table").inner_text()
    expect(page.locator(".drawn")).to_have_count(3)
    texts = list(etree.parse(saved(page, "Lowest frequency of minima", "SVG")).getroot().itertext())
    assert {"emt", f"against {expected.reference}, 300 K, floor rule"} <= set(texts)
    assert any("<img" in each for each in texts)
    click_point(page, 0, near)  # which the point of emt covers
    assert page.url.endswith("mode=3")


def test_from_the_list_of_surfaces_to_a_site_on_a_phone(visit, study, documents):
    page = visit(study[0], "/surfaces?temperature=500&search=emt+N*")
    page.set_viewport_size({"width": 390, "height": 800})
    follow(page, "Pt8")
    expect(page.locator(".drawn")).to_have_count(2)
    expect(page.locator("#adsorbates")).to_contain_text("1/2 O₂(g) + * → O*")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    for link in page.locator("nav a").all():
        expect(link).to_be_in_viewport(ratio=1)
    click_point(page, 0, documents["O hcp"])
    expect(page.locator("main")).to_contain_text("at 500 K")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
