"""An empty field shows the value that is in force, and advice names the right command."""

from tests.dashboard.study import STEPS, page_of, words


def hint(page, name):
    (text,) = page.xpath("//input[@name=$name]/@placeholder", name=name)
    return text


def test_reactions_show_the_conditions_of_the_box(client):
    steps = f"temperature = 650 700\npressure O2 = 0.2\n{STEPS}"
    page = page_of(client, "/reactions", steps=steps)
    assert (hint(page, "temperature"), hint(page, "pressure")) == ("650 700", "O2=0.2")
    page = page_of(client, "/reactions", steps=STEPS)
    assert (hint(page, "temperature"), hint(page, "pressure")) == ("300", "1")


def test_a_surface_shows_the_gases_that_it_counts_from(client, documents):
    page = page_of(client, f"/surface/{documents['O fcc'].id}")
    assert hint(page, "reference_gases") == "H2, N2, O2"


def test_a_launchpad_is_given_to_the_dashboard(client):
    assert "hessflow dashboard --store" in words(page_of(client, "/").get_element_by_id("jobs"))
