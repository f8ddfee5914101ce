"""What a script needs of a study: to be told of it, and its tables and diagram in one call."""

import pandas as pd
import pytest
from ase import Atoms

from hessflow import (
    Flag,
    MLVibrationMaker,
    SettingsError,
    StudyMaker,
    export_reactions,
    free_energy_diagram,
    open_store,
    reaction_energies,
    run,
    run_study,
)
from hessflow.methods.adsorption.calculation import AdsorptionCalculation
from hessflow.structures.site_names import name_site
from tests.analysis.reactions.surfaces import changed, slab
from tests.jobs.test_adsorb import wall

PLATINUM = "Pt(111) 2x2x2"
SPLITTING = ["H2O(l) + * -> O* + 2 H+ + 2 e-", "2 O* -> O2(g) + 2*"]
OPTIONS = {"temperature": 298.15, "freeze_slab": True, "allow": list(Flag)}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("python") / "study.db"


@pytest.fixture(scope="module")
def study(store):
    return run_study(SPLITTING, [PLATINUM, "Cu(111) 2x2x2"], "emt", store, **OPTIONS)


def test_a_study_has_its_overpotentials_its_diagram_and_its_tables(study):
    first = study.steps[study.steps["step"] == "1"]
    assert study.overall["surface"].tolist() == first["surface"].tolist()
    limits = study.overall["limiting_potential_v"].tolist()
    assert limits == pytest.approx((first["delta_g_ev"] / 2).tolist())
    assert len(free_energy_diagram(study).legends[0].get_texts()) == 2
    export_reactions(study, "steps.csv", species="species.csv")
    assert pd.read_csv("steps.csv")["delta_g_ev"].tolist() == pytest.approx(
        study.steps["delta_g_ev"].tolist()
    )
    assert len(pd.read_csv("species.csv")) == len(study.states)
    with pytest.raises(SettingsError, match="overwrite=True"):
        export_reactions(study, "steps.csv")


def test_the_limiting_potentials_stand_side_by_side_once_each(study, store, tmp_path):
    surfaces = study.overall["surface"].tolist()
    scan = reaction_energies(SPLITTING, store, surface=surfaces, potential=[0, 1], allow=list(Flag))
    export_reactions(scan, tmp_path / "table.md")
    table = (tmp_path / "table.md").read_text(encoding="utf-8").split("Limiting potentials.")[1]
    assert [table.count(each) for each in surfaces] == [1, 1]
    assert "overpotential" in table


def test_a_peroxide_between_two_cations_is_named_with_its_lattice_oxygen():
    """The distances are those of O on TiO2(110): 2.09 Å to each Ti, and 1.47 Å to the O."""
    atoms = Atoms("Ti2O2", [(-1.485, 0, 0), (1.485, 0, 0), (0, 1.27, 0.73), (0, 0, 1.47)])
    assert "O" in name_site(atoms, [3])


def test_a_liquid_is_listed_with_its_own_free_energy(study):
    gibbs = study.states.query("surface == @PLATINUM").set_index("species")["gibbs_ev"]
    splitting = 2 * gibbs["H2(g)"] + gibbs["O2(g)"] - 2 * gibbs["H2O(l)"]
    assert study.overall["overall_delta_g_standard_ev"][0] == pytest.approx(splitting)


def test_a_surface_that_lacks_a_step_has_no_limiting_potential(study, store, caplog, tmp_path):
    steps = [SPLITTING[0], "O* + H2O(l) -> OOH*[run=absent] + H+ + e-"]
    partial = run_study(steps, PLATINUM, "emt", store, **OPTIONS)
    assert partial.steps["step"].tolist() == ["1"]
    assert partial.overall.empty
    assert f"on {PLATINUM}, step 2" in caplog.text
    export_reactions(partial, tmp_path / "table.md")
    assert "step 2 is incomplete" in (tmp_path / "table.md").read_text(encoding="utf-8")


def test_a_search_in_which_all_reacts_is_told_and_not_repeated(monkeypatch, capsys):
    arguments = "H2(g) + * -> H2*", {"wall": wall()}, "ase:tests.jobs.test_adsorb.repelling"
    first = run_study(*arguments, "wall.db", starts=3)
    assert "[3/3] H2* on wall" in capsys.readouterr().err
    assert "starts, to H+H" in first.problems[0].error
    monkeypatch.setattr(AdsorptionCalculation, "run", None)
    again = run_study(*arguments, "wall.db", starts=3)
    assert again.problems == first.problems
    assert "H2* on wall" not in capsys.readouterr().err
    with pytest.raises(SettingsError, match="reacted from all"):
        free_energy_diagram(again)


def test_a_maker_keeps_its_own_settings():
    with pytest.raises(SettingsError, match="own Makers"):
        run_study(SPLITTING, PLATINUM, StudyMaker("emt"), "study.db", starts=3)


@pytest.mark.parametrize(
    ("positions", "said"),
    [
        ([(2.77, 0, 1.4), (2.77, 0, 2.7)], "O2* is bonded to the lattice's O (top O)"),
        ([(0.4, 0.7, 1.85), (1.0, 1.7, 1.85)], "O2* binds by 2 atoms (top Pt + top Pt)"),
        ([(0.69, 1.2, 1.5), (0.69, 1.2, 2.8)], "than the other adsorbates (bridge Pt–Pt)"),
    ],
)
def test_a_state_that_an_oxide_holds_in_another_way_is_named(positions, said):
    oxide = slab(free_layers=0)
    oxide.symbols[5] = "O"

    def result(at, symbols="O2"):
        atoms = oxide + Atoms(symbols, oxide.positions[4] + at)
        return run(MLVibrationMaker("emt").make(atoms, adsorbate=[8, 9]), "all.db")

    upright = [(0, 0, 1.9), (0, 0, 3.1)]
    usual, odd = result(upright), result(positions)
    with open_store("oxide.db") as store:
        store.save(result(upright, "N2"), usual, changed(odd, usual.energy_ev - odd.energy_ev - 1))
        lowest, on_top, named = (
            reaction_energies([f"{name} -> {name}", "N2* -> N2*"], store, allow=list(Flag))
            for name in ("O2*", "O2*[site=top]", "O2*[site=top Pt]")
        )
    (note,) = lowest.site_notes
    assert note.endswith(f"{said}; its energy on top Pt differs by +1.00 eV.")
    assert note in lowest.caption_notes
    assert "O2*[site=top Pt]" in lowest.advice[-1]
    assert on_top.site_notes or "top O" not in said
    assert not named.site_notes
