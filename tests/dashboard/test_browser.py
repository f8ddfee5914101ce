"""Every page in headless Chromium. A console error or a request elsewhere fails the test."""

from pathlib import Path

from playwright.sync_api import expect

from tests.dashboard.browsing import follow
from tests.dashboard.study import MARKUP, STEPS


def open_system(page, document, plots):
    page.evaluate("id => location.assign(`/system/${id}`)", document.id)
    shows(page, document, plots)


def shows(page, document, plots):
    page.wait_for_url(f"**/system/{document.id}*")
    expect(page.locator(".drawn")).to_have_count(plots)
    expect(page.locator("#viewer canvas")).to_be_visible()


def click_point(page, plot, document):
    """With the mouse, on a point of that plot which stands for the document."""
    plot = page.locator(".drawn").nth(plot)
    plot.scroll_into_view_if_needed()
    x, y = plot.evaluate(
        """(plot, id) => {
            const isIt = (url) => url?.includes?.(id), box = plot.getBoundingClientRect();
            const trace = plot.data.find((each) => each.customdata?.some(isIt));
            const n = trace.customdata.findLastIndex(isIt), { xaxis, yaxis } = plot._fullLayout;
            return [
                box.x + xaxis._offset + xaxis.d2p(trace.x[n]),
                box.y + yaxis._offset + yaxis.d2p(trace.y[n]),
            ];
        }""",
        document.id,
    )
    page.mouse.move(x, y)
    expect(page.locator(".linked")).to_have_count(1)
    page.mouse.click(x, y)
    page.wait_for_url(f"**/system/{document.id}*", wait_until="commit")


def test_from_the_table_to_a_mode_in_motion(visit, study, documents):
    page, rows = visit(study[0]), "#results tbody tr"
    follow(page, "emt")
    page.get_by_label("Temperature").fill("500")
    with page.expect_navigation():
        page.get_by_label("Kind").select_option("gas")
    follow(page, "G corr / eV")
    assert page.locator(f"{rows} a").all_inner_texts() == ["O2(g)", "N2(g)", "H2(g)"]
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    assert Path(download.value.path()).read_text().count(",500.0,") == 3
    follow(page, "N2(g)")
    shows(page, documents["N2"], plots=2)
    expect(page.locator("main")).to_contain_text("at 500 K")

    def picture():
        return page.locator("#viewer canvas").evaluate("canvas => canvas.toDataURL()")

    page.get_by_label("Mode", exact=True).select_option("1")
    pictures = set()
    for _ in range(200):
        pictures.add(picture())
        if len(pictures) > 2:
            break
        page.wait_for_timeout(50)
    assert len(pictures) > 2
    assert "mode=1" in page.url


def test_every_kind_of_system_is_drawn(visit, study, documents):
    page = visit(study[0], f"/system/{documents['map'].id}")
    shows(page, documents["map"], plots=5)
    expect(page.locator(".contourlevel, .contourfill path").first).to_be_attached()
    expect(page.locator("main")).to_contain_text("hindered translator")
    open_system(page, documents["slab"], plots=0)
    open_system(page, documents["markup"], plots=2)
    expect(page.locator("h1")).to_contain_text(MARKUP)
    expect(page.locator(".annotation-text").first).to_have_text(MARKUP)
    click_point(page, 0, documents["DFT O fcc"])
    shows(page, documents["DFT O fcc"], plots=2)
    expect(page.get_by_label("Mode", exact=True)).to_have_value("3")


def test_a_point_and_a_level_open_their_systems(visit, study, documents):
    page = visit(study[0], "/accuracy")
    expect(page.locator(".drawn")).to_have_count(6)
    name = page.locator(".legendtext").first.text_content()  # in several lines, if it is long
    assert name.replace(" ", "") == MARKUP.replace(" ", "")
    click_point(page, 5, documents["N N"])
    follow(page, "Reactions")
    page.get_by_label("Steps").fill(STEPS)
    page.get_by_label("Temperature").fill("450")
    page.get_by_label("Pressure").fill("N2=2; O2=0.1")
    page.get_by_role("button", name="Draw").click()
    expect(page.locator("h2").first).to_contain_text("450 K, p(N₂) = 2 bar, p(O₂) = 0.1 bar")
    click_point(page, 0, documents["N fcc"])
    expect(page.locator("main")).to_contain_text("at 450 K")
