"""A state in a step is what its name says, or the step is refused."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ase.build import add_adsorbate, molecule
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms

from hessflow import HessflowError, MLVibrationMaker, run
from hessflow.analysis.reactions.results import reaction_energies
from hessflow.flows.missing import compute_missing, missing_references
from hessflow.jobs.clean_slab import CleanSlabMaker
from hessflow.schemas.flags import Flag
from hessflow.schemas.geometry import Geometry
from hessflow.schemas.saddle import Frames
from tests.analysis.reactions.surfaces import (
    HOP,
    OXYGEN,
    changed,
    covered,
    first_row,
    relaxed,
    slab,
)
from tests.dashboard.study import client_of, page_of
from tests.methods.saddle.systems import refine
from tests.systems import emt_relaxed

IN_FCC = "O2(g) + 2* -> 2 O*[site=fcc]"


def compute(reactions, store, *clean, **options):
    compute_missing(reactions, store, *clean, **options)
    assert not missing_references(reactions, store, *clean, **options)


@pytest.fixture(scope="module")
def strained(documents, tmp_path_factory):
    """O is at rest, but on a top layer that lies 0.15 Å too high."""
    atoms = documents["O fcc"].geometry.to_atoms()
    atoms.positions[4:, 2] += 0.15
    atoms.set_constraint(FixAtoms(range(8)))
    atoms = emt_relaxed(atoms)
    atoms.set_constraint(FixAtoms(range(4)))
    job = MLVibrationMaker("emt").make(atoms, labels={"site": "fcc"})
    return run(job, tmp_path_factory.mktemp("strained") / "results.db")


@pytest.fixture(scope="module")
def hop(documents):
    return refine(*(documents[name].geometry.to_atoms() for name in ("O fcc", "O hcp")), images=5)


@pytest.mark.parametrize("flag", ["strained_slab", "unchecked_slab", "unconverged", "large_force"])
def test_a_state_that_is_not_at_rest_is_refused_until_it_is_mended(
    scratch, platinum, documents, strained, flag
):
    scratch.save(documents["O2"], documents["slab"])
    if flag == "strained_slab":
        scratch.save(strained)
    elif flag == "unchecked_slab":
        scratch.save(changed(strained, slab_force=None, flags=[]))
    else:
        maker = MLVibrationMaker("emt", relax=flag == "unconverged", max_steps=1)
        run(maker.make(covered(), labels={"site": "fcc"}), scratch)
    with pytest.raises(HessflowError, match=f"add --compute to bring it to rest.*--allow {flag}"):
        first_row(IN_FCC, scratch)
    compute(IN_FCC, scratch)
    row = first_row(IN_FCC, scratch)
    assert row["delta_e_ev"] == pytest.approx(first_row(IN_FCC, platinum)["delta_e_ev"], abs=1e-3)
    assert row["flags"] == []


def test_a_state_on_a_ridge_is_pushed_off_it(scratch, platinum, documents):
    assert documents["O bridge"].flags == [Flag.IMAGINARY_MODE]
    scratch.save(changed(documents["O bridge"], label_pairs=[]), documents["O2"], documents["slab"])
    with pytest.raises(HessflowError, match="to bring it to rest"):
        first_row(OXYGEN, scratch)
    compute(OXYGEN, scratch)
    row = first_row(OXYGEN, scratch)
    hollows = [first_row(f"O2(g) + 2* -> 2 O*[site={site}]", platinum) for site in ("fcc", "hcp")]
    assert min(abs(row["delta_e_ev"] - each["delta_e_ev"]) for each in hollows) < 2e-3
    assert row["flags"] == []


def test_compute_builds_the_gases_of_a_step_that_has_no_adsorbate(scratch):
    step = "2 H2(g) + O2(g) -> 2 H2O(g)"
    with pytest.raises(HessflowError, match="name a potential"):
        compute(step, scratch)
    compute(step, scratch, method="emt")
    h2, o2, h2o = (emt_relaxed(molecule(name)) for name in ("H2", "O2", "H2O"))
    h2, o2, h2o = (EMT().get_potential_energy(each) for each in (h2, o2, h2o))
    assert first_row(step, scratch)["delta_e_ev"] == pytest.approx(2 * h2o - 2 * h2 - o2, abs=2e-3)


def test_compute_is_not_advised_for_what_it_could_not_mend(scratch, documents, strained):
    apart = changed(documents["O2"], species="O+O", flags=[Flag.DISSOCIATED])
    other = changed(strained, species="other", label_pairs=[f"continues={strained.short_id}"])
    scratch.save(strained, other, apart, documents["slab"])
    with pytest.raises(HessflowError, match=rf"(?s)became O\+O.*did not mend.*{other.short_id}"):
        first_row(OXYGEN, scratch)


def test_the_clean_slab_and_the_gas_are_brought_to_rest_too(scratch, platinum, documents):
    scratch.save(documents["O fcc"])
    stretched, lifted = (documents[name].geometry.to_atoms() for name in ("O2", "slab"))
    stretched.positions *= 1.1
    lifted.positions[4:, 2] += 0.3
    run(MLVibrationMaker("emt").make(stretched), scratch)
    run(CleanSlabMaker("emt", max_steps=1).make(lifted), scratch)
    with pytest.raises(HessflowError, match=r"(?s)slab: every.*to rest.*O2\(g\): every.*to rest"):
        first_row(IN_FCC, scratch)
    compute(IN_FCC, scratch)
    expected = first_row(IN_FCC, platinum)["delta_g_ev"]
    assert first_row(IN_FCC, scratch)["delta_g_ev"] == pytest.approx(expected, abs=1e-3)


def test_a_file_that_fixes_its_whole_strained_slab_relaxes_as_the_clean_one(
    scratch, platinum, documents, strained
):
    atoms = strained.geometry.to_atoms()
    atoms.set_constraint(FixAtoms(range(8)))
    scratch.save(documents["O2"])
    run(MLVibrationMaker("emt").make(atoms[::-1], labels={"site": "fcc"}), scratch)
    compute(IN_FCC, scratch, slab())
    expected = first_row(IN_FCC, platinum)["delta_e_ev"]
    assert first_row(IN_FCC, scratch)["delta_e_ev"] == pytest.approx(expected, abs=1e-3)


def test_an_allowed_flag_reaches_every_output(cli, scratch, documents, strained):
    scratch.save(strained, documents["O2"], documents["slab"])
    line = f"reactions '{OXYGEN}' --allow strained_slab"
    assert "strained_slab" in cli(f"{line} --output a.csv --diagram a.svg").out
    assert json.loads(pd.read_csv("a.csv")["flags"][0]) == ["strained_slab"]
    assert "flagged: strained_slab" in Path("a.svg").read_text()
    assert cli(f"{line} --json --output a.md").rows[0]["flags"] == ["strained_slab"]
    assert "strained slab" in Path("a.md").read_text()
    page = page_of(client_of(scratch.location), "/reactions", steps=OXYGEN, flagged="on")
    assert "strained slab" in page.get_element_by_id("steps").text_content()
    assert "flagged: strained_slab" in page.xpath("//plot-card/@data-conditions")[0]


def test_a_site_label_does_not_follow_an_adsorbate_that_slid_off(scratch, documents):
    atoms = slab()
    add_adsorbate(atoms, "O", 1.8, "ontop", offset=(0.02, 0.01))
    slid = relaxed(atoms, scratch, {"site": "top", "study": "first"})
    scratch.save(documents["O2"], documents["slab"])
    with pytest.raises(HessflowError, match=r"left_site.*it moved 1\.5 Å"):
        first_row("O2 + 2* -> 2 O*[site=top]", scratch)
    assert first_row("O2 + 2* -> 2 O*[study=first]", scratch)["ids"][0] == slid.id


def with_atom_lifted(document, atom, height, **fields):
    atoms = document.geometry.to_atoms()
    atoms.positions[atom, 2] += height
    return changed(document, -1, geometry=Geometry.from_atoms(atoms), **fields)


def test_a_reconstructed_slab_is_named(scratch, documents):
    scratch.save(documents["O2"], documents["slab"])
    scratch.save(with_atom_lifted(documents["O fcc"], 7, 1.5, flags=[Flag.RECONSTRUCTED]))
    with pytest.raises(HessflowError, match=r"emt:\n  O\*: every.*--allow reconstructed$"):
        first_row(OXYGEN, scratch)
    scratch.save(documents["O hcp"])
    assert first_row(OXYGEN, scratch)["ids"][0] == documents["O hcp"].id
    scratch.save(with_atom_lifted(documents["O fcc"], 7, 1.5, relaxation=None))
    with pytest.raises(HessflowError, match=r"one slab has reconstructed: a free atom is 1\.\d Å"):
        first_row(OXYGEN, scratch)


def test_the_clean_slab_is_the_same_from_any_adsorbate(scratch, documents):
    dented = documents["slab"].geometry.to_atoms()
    dented.positions[7] += 0.2, 0, 0.3
    # Forces this small stop the relaxation at once, as on a soft surface.
    flat = run(CleanSlabMaker("emt", fmax=5).make(dented), scratch).geometry.positions
    assert flat[4:] - documents["slab"].geometry.positions[4:] == pytest.approx(
        [[0.05, 0, 0.075]] * np.ones((4, 1)), abs=1e-3
    )


def test_a_stored_clean_slab_with_a_dimple_gives_way_to_a_flat_one(scratch, platinum, documents):
    dented = documents["slab"].geometry.to_atoms()
    dented.positions[7, 0] += 0.15
    scratch.save(documents["O fcc"], documents["O2"])
    scratch.save(changed(documents["slab"], -0.01, geometry=Geometry.from_atoms(dented)))
    expected = first_row(IN_FCC, platinum)
    assert first_row(IN_FCC, scratch)["site_area_a2"] == pytest.approx(expected["site_area_a2"])
    compute(IN_FCC, scratch)
    row = first_row(IN_FCC, scratch)
    assert row["delta_e_ev"] == pytest.approx(expected["delta_e_ev"], abs=1e-3)


def test_a_molecule_in_the_gas_at_a_saddles_end_is_not_adsorbed(scratch, documents, hop):
    """One descent ends in two N atoms on the surface, and the other in N2 far above it."""
    top = documents["N N"]
    apart = top.geometry.positions[8:] + np.array([[-0.3, 0, 0], [0.3, 0, 0]])
    free = np.array([[1, 1, 16], [2.1, 1, 16]])
    minima = Frames(positions=np.array([free, apart]), energies_ev=np.zeros(2))
    search = hop.search.model_copy(update={"minima": minima, "moving_indices": [8, 9]})
    bound = changed(documents["N fcc"], species="N2", adsorbate_formula="N2")
    scratch.save(type(hop)(**dict(top), search=search), bound)
    scratch.save(*(documents[name] for name in ("N fcc", "N2", "slab")))
    assert first_row("N2(g) + 2* -> TS -> 2 N*", scratch)["ids"].count(top.id) == 1
    for name in ("TS", f"TS[id={top.short_id}]"):
        with pytest.raises(HessflowError, match=r"as a gas.*--allow desorbed"):
            first_row(f"N2* + * -> {name} -> 2 N*", scratch)


def test_a_hop_between_named_sites_needs_a_saddle_that_descends_to_them(scratch, documents, hop):
    far = changed(documents["O hcp"], 0.3, label_pairs=["site=step"])
    scratch.save(documents["O fcc"], documents["O hcp"], far, hop)
    assert hop.id in first_row(HOP, scratch)["ids"]
    with pytest.raises(HessflowError, match=r"none joins O\*\[site=fcc\] and O\*\[site=step\]"):
        first_row("O*[site=fcc] -> TS -> O*[site=step]", scratch)


def test_compute_replaces_the_guess_at_a_saddles_ends_by_descents(scratch, platinum, documents):
    scratch.save(*(documents[name] for name in ("O fcc", "O hcp", "hop")))
    compute(HOP, scratch)
    result = reaction_energies(HOP, scratch)
    (used,) = result.species["id"][result.species["species"].str.startswith("TS")]
    assert scratch.get(used).verified
    expected = first_row(HOP, platinum)["barrier_forward_ev"]
    assert result.steps["barrier_forward_ev"][0] == pytest.approx(expected, abs=2e-3)


def test_a_saddle_whose_mode_leaves_its_ends_open_is_not_guessed(scratch, documents):
    atoms = documents["N N"].geometry.to_atoms()
    atoms.set_distance(8, 9, 2.5)  # a bond is 1.82 Å or less
    stretch = np.outer([1, -1], atoms.get_distance(8, 9, vector=True)).ravel()
    matrix = np.eye(6) - np.outer(stretch, stretch)
    late = changed(documents["N N"], geometry=Geometry.from_atoms(atoms))
    late = late.model_copy(update={"hessian": late.hessian.model_copy(update={"matrix": matrix})})
    scratch.save(late, *(documents[name] for name in ("N fcc", "N2", "slab")))
    with pytest.raises(HessflowError, match=r"add --compute to follow.*joins unknown ends"):
        first_row("N2 + 2* -> TS -> 2 N*", scratch)
