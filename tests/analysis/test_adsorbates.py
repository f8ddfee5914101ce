"""A surface's ranking has the numbers of `reaction_energies`, and only those that compare."""

import numpy as np
import pytest
from ase.build import fcc111, molecule

from hessflow import list_surfaces, open_store, rank_adsorbates
from hessflow.analysis.adsorbates import SlabIndex, ranking_of
from hessflow.analysis.conditions import Conditions
from hessflow.analysis.figures.sites import SitePicture
from hessflow.errors import SettingsError
from hessflow.schemas.geometry import Geometry
from tests.analysis.reactions.surfaces import (
    changed,
    covered,
    first_row,
    platinum_results,
    relaxed,
    slab,
)

ADSORBATES = ["O fcc", "O hcp", "N fcc", "H fcc"]


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    with open_store(str(tmp_path_factory.mktemp("surface") / "results.db")) as store:
        return platinum_results(store)


def ranked(store, found, **options):
    return rank_adsorbates(store, found["O fcc"].id, **options)


@pytest.mark.parametrize(("kelvin", "rule"), [(300, "floor"), (900, "quasi-rrho")])
def test_each_row_is_its_reaction(store, found, kelvin, rule):
    store.save(*found.values())
    table = ranked(store, found, temperature=kelvin, rule=rule).table
    *sound, flagged = table.itertuples()
    assert [row.rank for row in sound] == [1, 2, 3, 4]
    assert table["delta_g_ev"].dropna().is_monotonic_increasing
    for row in sound:
        assert row.site == store.get(row.id).site
        step = f"{row.reaction}[id={row.id}]"
        expected = first_row(step, store, temperature=kelvin, rule=rule)
        assert row.delta_g_ev == pytest.approx(expected["delta_g_standard_ev"], abs=1e-9)
        assert row.delta_e_ev == pytest.approx(expected["delta_e_ev"], abs=1e-9)
    assert (flagged.id, flagged.flags) == (found["O bridge"].id, ["imaginary_mode"])
    assert np.isnan([flagged.delta_g_ev, flagged.relative_gibbs_ev]).all()
    assert ranked(store, found, flagged=True).table["rank"].tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("references", "with_rank", "reason"),
    [(["O2", "N2", "H2"], [], "clean slab"), (["slab", "O2"], ["O*", "O*"], "cannot form H*, N*")],
)
def test_without_references_only_sites_compare(store, found, references, with_rank, reason):
    store.save(*(found[name] for name in ADSORBATES + references))
    ranking = ranked(store, found)
    table = ranking.table.set_index("id")
    assert table["adsorbate"][table["rank"].notna()].tolist() == with_rank
    assert reason in ranking.notes[0]
    hop = first_row("O*[site=fcc] -> O*[site=hcp]", store)["delta_g_ev"]
    fcc, hcp = (table["relative_gibbs_ev"][found[name].id] for name in ADSORBATES[:2])
    assert (hcp - fcc, min(fcc, hcp)) == pytest.approx((hop, 0))


def test_an_elements_own_gas_is_its_reference(store, found):
    store.save(*found.values())
    relaxed(molecule("NO"), store)
    assert "NO(g)" in ranked(store, found, reference_gases="NO").references
    assert set(ranked(store, found).references) == {"*", "H2(g)", "N2(g)", "O2(g)"}


def test_other_methods_slabs_and_isotopes_stay_out(store, found):
    heavy = found["H fcc"].geometry.to_atoms()
    heavy.set_masses([*heavy.get_masses()[:-1], 2.014])
    retrained = changed(found["O fcc"], -5, {"fingerprint": "retrained"})
    store.save(*(found[name] for name in [*ADSORBATES, "slab"]), retrained)
    store.save(changed(found["H fcc"], -1, geometry=Geometry.from_atoms(heavy)))
    store.save(changed(found["O2"], 0, {"name": "other", "fingerprint": "other"}))
    stretched = relaxed(covered(clean=slab(a=4.1)), store)
    ranking = ranked(store, found)
    assert set(ranking.table["id"]) == {found[name].id for name in ADSORBATES}
    assert ranking.table["rank"].isna().all()
    assert {each.first.id for each in ranking.lookalikes} == {retrained.id, stretched.id}
    with pytest.raises(SettingsError, match=r"emt has no usable result for O2\(g\)"):
        ranked(store, found, reference_gases="O2")


def test_a_limit_keeps_each_adsorbates_lowest(store, found):
    store.save(*found.values(), *(changed(found["N fcc"], n / 10) for n in range(1, 9)))
    ranking = ranking_of(found["H fcc"].id, store, SlabIndex.of(store), Conditions(), most=3)
    lowest = min(found["O fcc"], found["O hcp"], key=lambda each: each.energy_ev)
    assert set(ranking.table["id"]) == {found["H fcc"].id, found["N fcc"].id, lowest.id}
    assert ranking.unread == 10


def test_the_command_lists_and_ranks(cli, found):
    with open_store("results.db") as store:
        store.save(*found.values())
        expected = ranked(store, found, temperature=500).table
        assert list_surfaces(store)["adsorbates"].tolist() == [["H", "N", "O"]]
    (row,) = cli("surfaces --store results.db --json").rows
    assert (row["surface"], row["results"], row["flagged"]) == ("Pt8", 5, 1)
    rows = cli("surfaces Pt8 -T 500 --store results.db --json").rows
    assert [row["delta_g_ev"] for row in rows[:4]] == expected["delta_g_ev"].tolist()[:4]


def test_a_molecule_that_leans_is_marked_where_its_name_says(store, found):
    store.save(found["O fcc"])
    atoms = found["O fcc"].geometry.to_atoms(constrained=False)
    towards_a_hollow = atoms.cell[:2].sum(axis=0) / np.linalg.norm(atoms.cell[:2].sum(axis=0))
    atoms.positions[8] = atoms.positions[4] + 0.8 * towards_a_hollow + (0, 0, 1.85)
    leaning = changed(found["O fcc"], geometry=Geometry.from_atoms(atoms))
    assert leaning.site == "top"
    picture = SitePicture.of(ranked(store, found).surface.slab, [leaning])
    top = picture.positions[picture.positions[:, 2] > -1, :2]
    assert np.linalg.norm(top - picture.sites[leaning.id], axis=1).min() < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_mark_is_on_its_site_in_any_frame(store, found, seed):
    store.save(found["O fcc"])
    rng, moved = np.random.default_rng(seed), []
    for name in ADSORBATES:
        atoms = found[name].geometry.to_atoms(constrained=False)
        atoms.translate(rng.normal(size=3))
        atoms.wrap()
        atoms.rotate(rng.uniform(0, 360), "z", rotate_cell=True)
        atoms = atoms[[*rng.permutation(8), 8]]
        moved.append(changed(found[name], geometry=Geometry.from_atoms(atoms)))
    picture = SitePicture.of(ranked(store, found).surface.slab, moved)
    layers = picture.positions[:, 2] > -1, picture.positions[:, 2] < -1
    hollow = fcc111("Pt", (1, 1, 1)).cell.lengths()[0] / 3**0.5
    for name, mark in zip(ADSORBATES, picture.marks.values(), strict=True):
        gaps = [np.linalg.norm(picture.positions[each, :2] - mark, axis=1).min() for each in layers]
        assert gaps == pytest.approx([hollow, 0 if "hcp" in name else hollow], abs=0.1)
    marks = np.array(list(picture.marks.values()))
    assert np.sort(np.linalg.norm(marks - marks[:, None], axis=2))[:, 1].min() > 0.5
