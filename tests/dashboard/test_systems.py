"""What a system's page, and `show`, say of isotopes, saddles and maps; and its files."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.io import read

from hessflow import open_store
from hessflow.analysis.accuracy.comparison import interval_text
from hessflow.analysis.conditions import Conditions
from hessflow.analysis.cpes import minima_of
from hessflow.analysis.details import result_lines
from hessflow.analysis.paths import _between, path_of, sides_of
from hessflow.analysis.table import summarise
from hessflow.schemas.document import Document
from hessflow.schemas.geometry import Geometry
from tests.analysis.reactions.surfaces import changed
from tests.dashboard.study import client_of, figures_of, page_of, words


def test_an_isotope_is_named_everywhere(client, cli, study, documents):
    id = documents["heavy"].id
    page = page_of(client, f"/system/{id}")
    assert words(page.find(".//h1")).startswith("D* ")
    assert "only extxyz and traj hold the isotopes" in words(page)
    assert page_of(client, "/results").xpath(f"//a[contains(@href, '{id}')]/text()")[0] == "D*"
    assert "atom 8 is D (2.014 amu)" in cli(f"show {id} --store '{study[0]}'").out


def test_a_saddle_without_descents_names_and_links_its_sides(client, documents):
    sides = page_of(client, f"/system/{documents['N N'].id}").get_element_by_id("sides")
    assert words(sides).startswith("N* + N* ⇌ N₂* These are where the reaction mode leads")
    assert sides.xpath(".//a/@href") == [f"/system/{documents['N fcc'].id}"] * 2


def test_a_saddles_sides_have_its_isotopes(documents):
    atoms = documents["N N"].geometry.to_atoms()
    atoms.set_masses([*atoms.get_masses()[:-1], 15.0001])
    heavy = changed(documents["N N"], geometry=Geometry.from_atoms(atoms))
    apart, joined = map(str, sides_of(heavy))
    assert (apart, joined) == ("N* + ¹⁵N*", "N2[¹⁵N1]*")


def test_a_gas_of_the_step_that_is_still_bound_is_called_a_precursor(documents):
    def lines(source):
        saddle = changed(documents["N N"], source=source)
        return dict(result_lines(saddle, summarise(saddle, Conditions())))

    assert lines("N2(g) -> N+N on Pt")["precursor"] == "N2* lies between this saddle and N2(g)"
    assert "precursor" not in lines("N2 -> N+N on Pt")


@pytest.mark.parametrize("has_band", [True, False])
def test_a_path_runs_through_what_was_calculated(documents, has_band):
    search = documents["band"].search
    search = search if has_band else search.model_copy(update={"band": None})
    saddle = documents["band"].model_copy(update={"search": search})
    path, stored = path_of(saddle), search.band or search.minima
    assert path.is_band == has_band
    assert path.positions[[0, -1]] == pytest.approx(stored.ends.positions)
    frame, (name, energy) = max(path.calculated.items(), key=lambda each: each[1][1])
    assert (name, energy) == ("saddle", pytest.approx(saddle.barriers_ev[0]))
    assert path.positions[frame] == pytest.approx(saddle.geometry.positions[search.moving_indices])
    assert np.linalg.norm(np.diff(path.positions, axis=0), axis=2).max() < 0.09


def test_a_molecule_keeps_its_bond_as_it_turns():
    start, end = np.array([[(0, 0, 0), (0, 0, 1.15)], [(1, 0, 0), (2, 0, -0.568)]])
    frames = _between(start, end, 10, Atoms("CO", cell=[9, 9, 9], pbc=True), np.ones(2, bool))
    assert np.linalg.norm(frames[:, 1] - frames[:, 0], axis=1) == pytest.approx(1.15, abs=1e-3)


def test_a_maps_minima_are_named_and_marked(client, documents):
    wells = minima_of(documents["map"])
    assert {each.site for each in wells} == {"fcc", "hcp"}
    assert (wells[0].site, wells[0].energy_ev) == (documents["map"].site, 0)
    page = page_of(client, f"/system/{documents['map'].id}")
    assert f"minima{wells[0].site} 0.000, {wells[1].site}" in words(page)
    labels = figures_of(page)[2]["layout"]["annotations"]
    assert [each["text"].split()[0] for each in labels] == [each.site for each in wells]
    slab = documents["map"].geometry.to_atoms()
    apart = np.hypot(*(labels[0][axis] - labels[1][axis] for axis in "xy"))
    assert apart == pytest.approx(slab.get_distance(0, 1) / 3**0.5, abs=0.1)


@pytest.mark.parametrize("kelvin", [40, 1300])
def test_curves_reach_the_temperature(client, documents, kelvin):
    figures = figures_of(page_of(client, f"/system/{documents['map'].id}", temperature=kelvin))
    assert all(kelvin in trace["x"] for n in (1, 3) for trace in figures[n]["data"])


@pytest.mark.parametrize("format", ["vasp", "extxyz", "traj", "cif"])
def test_a_download_is_the_file_of_the_geometry_command(client, cli, study, documents, format):
    document = documents["O fcc"]
    response = client.get(f"/system/{document.id}/{format}")
    name = response.headers["Content-Disposition"].partition("filename=")[2]
    assert f"O_{document.short_id}" in name
    cli(f"geometry {document.id} {name} --store '{study[0]}'")
    assert response.data == Path(name).read_bytes()
    if format != "cif":
        assert read(name).constraints[0].index.tolist() == [0, 1, 2, 3]


def test_other_downloads(client, documents):
    both = client.get(f"/system/{documents['band'].id}/extxyz?side=both").text
    assert len(read(io.StringIO(both), ":", "extxyz")) == 3
    assert "there are vasp" in words(page_of(client, f"/system/{documents['O2'].id}/db", 404))
    assert "no sides" in words(page_of(client, f"/system/{documents['O2'].id}/traj?side=both", 400))


def test_the_results_of_the_last_release_open():
    shutil.copy(Path(__file__).parents[1] / "store" / "released.db", "released.db")
    with open_store("released.db") as store:
        documents = list(store.find(Document))
    client, paths = client_of("released.db"), 0
    for document in {(each.TYPE, getattr(each, "kind", "")): each for each in documents}.values():
        page = page_of(client, f"/system/{document.id}")
        paths += "path" in json.loads(page.xpath("//@data-scene")[0])
    assert paths == 1
    for link in page_of(client, "/surfaces").xpath("//*[@id='surfaces']//a/@href")[:3]:
        assert page_of(client, link).xpath("//*[@id='adsorbates']//a")


def test_an_interval_never_reads_as_one_of_no_width():
    assert interval_text(0.01612, 0.01634) == "0.0161–0.0163"
    assert interval_text(0.0161, 0.0254) == "0.016–0.025"
    assert interval_text(np.nan, np.nan) == interval_text(None, None) == ""
