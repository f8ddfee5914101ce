from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.text import Text

from hessflow import HessflowError, open_store, run_study
from hessflow.analysis.figures.diagram import free_energy_diagram
from hessflow.analysis.reactions.results import reaction_energies
from tests.analysis.reactions.surfaces import HOP, NITROGEN, OXYGEN, VOLMER, changed, first_row
from tests.campaigns import finish, start


def test_from_adsorbates_alone_to_a_table_and_a_diagram(cli, scratch, platinum, documents):
    scratch.save(*(documents[name] for name in ("O fcc", "O hcp", "O bridge", "hop")))
    Path("steps.txt").write_text(f"temperature 400\npressure O2 = 0.1\n{OXYGEN}\nhop: {HOP}\n")
    lacking = cli("reactions steps.txt")
    assert lacking.status == 1
    assert "the clean slab" in lacking.err
    done = cli("reactions steps.txt --compute --diagram a.svg --diagram a.png --output a.csv")
    assert done.status == 0
    assert "lowest of 2, 1 flagged left out" in done.out
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in Path("a.svg").read_text()
    expected = first_row(OXYGEN, platinum, temperature=400, pressure=0.1)["delta_g_ev"]
    assert pd.read_csv("a.csv")["delta_g_ev"][0] == pytest.approx(expected, abs=1e-3)
    rows = cli("reactions steps.txt '2 O* -> O2 + 2*' -T 1 -T 500:600:100 --json").rows
    assert [row["temperature_k"] for row in rows] == [1, 500, 600] * 3
    assert rows[0]["equilibrium_constant"] is None  # past the largest float
    assert rows[0]["log10_equilibrium_constant"] == -rows[6]["log10_equilibrium_constant"] > 1000


def test_the_references_through_a_launchpad(cli, mongod, platinum, documents):
    with open_store(uri := mongod.uri()) as store:
        store.save(documents["O hcp"])
        line = f"reactions '{OXYGEN}' --store {uri}"
        assert "2 submitted" in cli(f"{line} --compute --submit").err
        finish(start("hessflow", "worker", "--store", uri))
    expected = first_row(OXYGEN, platinum)["delta_g_ev"]
    assert cli(f"{line} --json").rows[0]["delta_g_ev"] == pytest.approx(expected, abs=1e-3)


def test_a_study_of_co_oxidation_refuses_what_emt_makes_of_it():
    """EMT has no linear CO2."""
    study = run_study(["CO(g) + * -> CO*", "CO* + O* -> CO2(g) + 2*"], "Pt(111) 2x2x2", "emt")
    errors = " ".join(problem.error for problem in study.problems)
    assert "CO2(g): every result is flagged" in errors
    assert "clean slab" not in errors


def test_the_diagram_follows_the_pathway(platinum):
    reactions = [OXYGEN, "O* -> TS -> O*[site=fcc]", NITROGEN, VOLMER, VOLMER]
    result = reaction_energies(reactions, platinum, temperature=700, pressure={"N2": 1e-3})
    steps, levels = result.steps, result.levels.set_index("position")
    assert len(steps) == 4
    assert levels.loc[0, ["adsorbates", "gases"]].tolist() == ["*", "O2(g) + N2(g) + 2 H+ + 2 e-"]
    assert levels["gibbs_ev"][2.5] - levels["gibbs_ev"][3] == pytest.approx(
        steps["barrier_reverse_ev"][2]
    )
    figure = free_energy_diagram(result)
    figure.draw_without_rendering()
    (axes,) = figure.axes
    bars = [segment[0, 1] for segment in axes.collections[0].get_segments()]
    assert bars == pytest.approx([0, *steps["delta_g_ev"][[0, 1, 2, 3, 3]].cumsum()])
    boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_overlays_keep_the_users_text_and_show_flags(scratch, documents):
    name = r"_pt $\bad$"
    other = [changed(each, 0, {"name": name, "fingerprint": "x"}) for each in documents.values()]
    scratch.save(*documents.values(), *other)
    options = {"method": ["emt", name], "allow": "imaginary_mode"}
    result = reaction_energies("O*[site=bridge] -> O*", scratch, **options)
    figure = free_energy_diagram(result)
    figure.draw_without_rendering()
    texts = {text.get_text() for text in figure.findobj(Text)}
    assert {"emt", name, "Pt8, 300 K, flagged: imaginary_mode"} <= texts
    alone = free_energy_diagram(reaction_energies(OXYGEN, scratch, method=name))
    alone.draw_without_rendering()
    assert name in alone.axes[0].get_title("left")
    with pytest.raises(HessflowError, match="same steps"):
        free_energy_diagram(result, reaction_energies(OXYGEN, scratch, method="emt"))
