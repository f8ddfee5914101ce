"""The pages of studies and of reactions: their numbers, their live states, and their clicks."""

import shlex
import shutil
import subprocess
from itertools import combinations
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from hessflow import (
    ConfirmationMaker,
    StudyMaker,
    confirmed_kinetics,
    open_store,
    reaction_energies,
    reaction_kinetics,
    run_confirmation,
    run_study,
    submit,
)
from hessflow.dashboard.advice import command
from hessflow.jobs import adsorb
from hessflow.schemas.study import StudyRecord
from hessflow.store import activity
from tests.campaigns import finish, start
from tests.dashboard.browsing import follow
from tests.dashboard.study import MARKUP, client_of, figures_of, page_of, rows_of, words

PLATINUM, COPPER, IRON = SLABS = [f"{metal}(111) 2x2x2" for metal in ("Pt", "Cu", "Fe")]
OXYGEN, NITROGEN = "O2(g) + 2* -> 2 O*", "N2(g) + 2* -> ^0.9eV -> 2 N*"
STEPS = [OXYGEN, NITROGEN, "N* + O* -> ^0.5eV -> NO(g) + 2*"]
CYCLE = ["temperature = 700", "pressure O2 = 0.2, NO = 1e-9", *STEPS]
REDUCTION = ["H+ + e- + * -> H*", "H* + H+ + e- -> H2(g) + *"]


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    """Read-only: the cycle on two metals and on one that EMT lacks, and hydrogen evolution."""
    location = str(tmp_path_factory.mktemp("studies") / "my studies.db")
    run_study(REDUCTION, PLATINUM, "emt", location, name="hydrogen")
    run_study(CYCLE, SLABS, "emt", location, name="cycle")
    return location


def path_of(location, name):
    with open_store(location) as store:
        (record,) = (each for each in store.find(StudyRecord) if each.name == name)
    return f"/study/{record.id}"


def figure_titled(page, title):
    (card,) = page.xpath("//plot-card[@data-title=$title]", title=title)
    return figures_of(page)[page.xpath("//plot-card").index(card)]


def stages(page):
    rows = rows_of(page.get_element_by_id("standings"))
    return {row.pop(""): [text.split()[0] for text in row.values()] for row in rows}


def test_the_numbers_are_those_of_kinetics(studied):
    asked = {"temperature": 1300, "pressure": "N2=2 atm", "rule": "quasi-rrho", "surface": COPPER}
    page = page_of(client_of(studied), path_of(studied, "cycle"), **asked)

    def expected(**conditions):
        conditions = {"temperature": 1300, "pressure": {"N2": 2.0265}} | conditions
        return reaction_kinetics(CYCLE, studied, surface=SLABS[:2], rule="quasi-rrho", **conditions)

    shown = page.xpath("//*[@id='turnovers']//tr/td[2]")
    *turnovers, iron = map(words, shown)
    assert turnovers == [f"{each:.2e}" for each in expected().summary["turnover_per_s"]]
    assert "no rate" in iron
    assert [row["ΔG / eV"] for row in rows_of(page.get_element_by_id("steps"))] == [
        f"{each:z.3f}" for each in expected().energies.steps["delta_g_ev"]
    ]
    copper = figure_titled(page, "Turnover against temperature")["data"][1]
    assert min(copper["x"]) < 1300 < max(copper["x"])
    scan = expected(temperature=copper["x"]).summary.query("surface == @COPPER")
    assert copper["y"] == pytest.approx(scan["turnover_per_s"].abs().tolist(), rel=1e-9, abs=0)
    free, *_ = figure_titled(page, f"Coverages on {COPPER} against p(O₂)")["data"]
    states = expected(pressure={"N2": 2.0265, "O2": free["x"]}).states
    own = states[(states["surface"] == COPPER) & (states["state"] == free["name"])]
    assert free["y"] == pytest.approx(own["coverage"].tolist(), rel=1e-9, abs=0)
    orders = figure_titled(page, f"Reaction orders on {COPPER} against temperature")["data"]
    gases = expected(temperature=copper["x"]).gases.query("surface == @COPPER")
    assert [each["name"] for each in orders] == ["O₂", "N₂", "NO"]
    assert orders[1]["y"] == pytest.approx(gases.query("gas == 'N2'")["reaction_order"].tolist())
    targets = [
        each for f in figures_of(page) for t in f["data"] for each in t.get("customdata", ())
    ]
    urls = [
        url for t in filter(None, targets) for url in ([t] if isinstance(t, str) else t.values())
    ]
    assert {url.partition("?")[2] for url in urls} == {"temperature=1300&rule=quasi-rrho"}
    assert stages(page)["O*"] == ["found", "found", "failed"]
    assert "Fe" in words(page.find_class("cause")[0])


def test_an_electrode_has_a_limiting_potential_and_no_turnover(studied):
    page = page_of(client_of(studied), path_of(studied, "hydrogen"), potential="0 -0.4")
    expected = reaction_energies(REDUCTION, studied, surface=PLATINUM, potential=-0.4)
    (row,) = rows_of(page.get_element_by_id("limits"))
    assert row["limiting U / V"] == f"{expected.overall['limiting_potential_v'][0]:.3f}"
    steps = rows_of(page.get_element_by_id("steps"))
    assert all(any(step[title] for step in steps) for title in steps[0])  # no barriers, no rates
    (diagram,) = figures_of(page)
    assert diagram["data"][3]["y"][-2] == pytest.approx(expected.levels["gibbs_ev"].iloc[-1])


def test_confirmed_states_are_marked_and_give_a_second_turnover(studied):
    shutil.copy(studied, "confirmed.db")
    maker = ConfirmationMaker("ase:tests.flows.stand_in.OtherEMT", lattice_scale=1.01)
    run_confirmation(CYCLE, maker, "confirmed.db", surface=PLATINUM, method="emt")
    expected = confirmed_kinetics(CYCLE, "confirmed.db", surface=PLATINUM, method="emt")
    page = page_of(client_of("confirmed.db"), path_of(studied, "cycle"))
    marked = page.xpath("//*[@id='standings']//td[2]/a[@class='good']/@href")
    confirmed = expected.states.query("status == 'confirmed'")["dft_id"]
    assert {url[len("/system/") :].partition("?")[0] for url in marked} == set(confirmed)
    after = words(page.xpath("//*[@id='turnovers']//tr/td[3]")[0])
    assert after.endswith(f"{expected.summary['after_turnover_per_s'][0]:.2e}")
    (note,) = page.find_class("with-dft")  # which says how many states are still the potential's
    assert f"{PLATINUM} is {expected.summary['after_method'][0]}" in words(note)


def test_a_local_run_shows_each_state_as_it_goes(monkeypatch):
    seen, calculate = [], adsorb.AdsorptionCalculation.run

    def watched(calculation):
        client, path = client_of("local.db"), path_of("local.db", "local")
        seen.append(stages(page_of(client, path)))
        if len(seen) == 1:
            return calculate(calculation)
        with monkeypatch.context() as patch:  # as if it had been killed long ago
            patch.setattr(activity, "LOST_AFTER", 0)
            seen.append(stages(page := page_of(client, path)))
        assert page.xpath("//*[@id='idle']")
        raise RuntimeError(MARKUP)

    monkeypatch.setattr(adsorb.AdsorptionCalculation, "run", watched)
    run_study([OXYGEN, NITROGEN], PLATINUM, "emt", "local.db", name="local")
    seen.append(stages(page := page_of(client_of("local.db"), path_of("local.db", "local"))))
    assert [each["O*"] + each["N*"] for each in seen] == [
        ["running", "waiting"],
        ["found", "running"],
        ["found", "waiting"],
        ["found", "failed"],
    ]
    assert MARKUP in words(page.find_class("cause")[0])
    assert len(rows_of(page.get_element_by_id("steps"))) == len(figures_of(page)) == 1


def test_an_open_study_follows_its_launchpad(visit, mongod):
    uri = mongod.uri()
    submit(StudyMaker("emt").make(OXYGEN, [PLATINUM, IRON], uri, name="queued"), uri, uri)
    page = visit(uri)
    expect(page.locator("#studies")).to_contain_text("5 waiting")
    follow(page, "queued")
    expect(page.locator("#progress")).to_contain_text("5 waiting")
    expect(page.locator("#idle")).to_have_count(0)
    page.get_by_label("Temperature").fill("650")
    finish(start("hessflow", "worker", "--store", uri))
    for count in ("0 waiting", "3 found", "2 failed"):
        expect(page.locator("#progress")).to_contain_text(count)
    expect(page.locator(".cause").first).to_contain_text("Fe")
    expect(page.locator(".diagram .drawn")).to_have_count(1)
    expect(page.get_by_label("Temperature")).to_have_value("650")


def reactions(steps, **fields):
    return f"/reactions?{urlencode({'steps': chr(10).join(steps), 'surface': PLATINUM} | fields)}"


def click_level(page, position):
    plot = page.locator(".diagram .drawn")
    plot.scroll_into_view_if_needed()
    x, y = plot.evaluate(
        """(plot, x) => {
            const bars = plot.data[1], box = plot.getBoundingClientRect();
            const { xaxis, yaxis } = plot._fullLayout, y = bars.y[bars.x.indexOf(x)];
            return [box.x + xaxis._offset + xaxis.d2p(x), box.y + yaxis._offset + yaxis.d2p(y)];
        }""",
        position,
    )
    page.mouse.move(x, y)
    expect(page.locator(".linked")).to_have_count(1)
    page.mouse.click(x, y)


def test_a_level_opens_what_stands_on_it(visit, studied):
    steps, asked = (
        [*STEPS, "N* -> 1/2 N2(g) + *", "route = 0"],
        {"temperature": 650, "rule": "quasi-rrho"},
    )
    ids = reaction_energies(steps, studied, surface=PLATINUM, **asked).states
    ids = dict(zip(ids["species"], ids["id"], strict=True))
    page = visit(studied, reactions(steps, **asked))
    click_level(page, 2)
    expect(page.locator("#choices a")).to_have_text(["O*", "N*"])
    expect(page.locator("#choices a").last).to_be_visible()
    query = "temperature=650&rule=quasi-rrho"
    expect(page.locator("#choices a").last).to_have_attribute(
        "href", f"/system/{ids['N*']}?{query}"
    )
    page.keyboard.press("Escape")
    click_level(page, 4)  # whose step made only a gas
    page.wait_for_url(f"**/system/{ids['O*']}?{query}", wait_until="commit")


def test_a_long_diagram_with_eight_curves_is_legible(visit, studied):
    page = visit(studied, reactions([*STEPS, STEPS[2]] * 5, temperature="600:1300:100"))
    for width in (1024, 390):
        page.set_viewport_size({"width": width, "height": 640})
        page.wait_for_function(
            "(_, p = document.querySelector('.drawn')) => p && p.layout.width == p.clientWidth"
        )
        labels, rows = (
            page.locator(each).evaluate_all("all => all.map(e => e.getBoundingClientRect())")
            for each in (".xaxislayer-above text", ".nsewdrag")
        )
        assert len(labels) == 20 + len(rows)
        assert min(row["height"] for row in rows) > 200
        for a, b in combinations(labels, 2):
            is_beside = a["right"] < b["left"] or b["right"] < a["left"]
            assert is_beside or a["bottom"] < b["top"] or b["bottom"] < a["top"]
        assert page.evaluate("document.documentElement.scrollWidth") == width
    expect(page.locator(".legendtext")).to_have_count(8)


def test_advice_is_a_whole_command_that_mends_the_page(visit, problems, studied, cli):
    shutil.copy(studied, "a copy.db")
    page = visit("a copy.db", reactions(["C* + O* -> CO(g) + 2*"], pressure="CO=0.1"))
    expect(page.locator(".message")).to_contain_text("command below")
    assert "add --" not in page.locator(".message").inner_text()
    page.goto(reactions(["# carbon's $HOME", "C* -> C*"], temperature=650))
    line = page.locator(".command").inner_text()
    problems.clear()  # the status of each refusal
    assert cli(line.removeprefix("hessflow ")).status == 0
    page.reload()
    expect(page.locator(".drawn")).to_have_count(1)


def test_a_shell_reads_a_command_as_it_is_meant():
    steps = "-1 'a' \"b\" $(false) `false`\n# c; d \\"
    line = command("reactions", f"{steps}\r\n\x1b", {"surface": ["it's $x"], "compute": True})
    echoed = subprocess.run(
        ["sh", "-c", line.replace("hessflow", r"printf '%s\0'", 1)], capture_output=True, text=True
    )
    meant = ["reactions", "--surface", "it's $x", "--compute", "--", f"{steps}\n "]
    assert echoed.stdout.split("\0")[:-1] == shlex.split(line)[1:] == meant
