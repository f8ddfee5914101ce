"""The pages show what the command line does."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hessflow import gibbs_correction, results_table
from hessflow.analysis.export import records
from hessflow.analysis.figures.accuracy import Parity
from hessflow.dashboard.pages import results
from hessflow.dashboard.scene import scene
from tests.accuracy import REFERENCE
from tests.dashboard.study import MARKUP, STEPS, figures_of, listed_ids, page_of, rows_of, words
from tests.systems import methoxy_on_platinum, scrambled, vibrate

TERMS = ["zpe_ev", "cp_integral_ev", "ts_ev", "gibbs_correction_ev"]


@pytest.fixture
def printed(cli, study):
    return lambda line: cli(f"{line} --store '{study[0]}' --json").rows


def download(client, **query):
    return pd.read_csv(io.StringIO(client.get("/results.csv", query_string=query).text))


@pytest.mark.parametrize(("kelvin", "rule"), [(300, "floor"), (20, "paper"), (900, "quasi-rrho")])
def test_every_interface_shows_one_table(client, cli, study, printed, kelvin, rule):
    expected = printed(f"gibbs -T {kelvin} --rule {rule}")
    assert {row["type"] for row in expected} == {"vibration", "cpes", "saddle"}
    cli(f"export all.csv -T {kelvin} --rule {rule} --store '{study[0]}'")
    query = {"temperature": kelvin, "rule": rule, "descending": "false"}
    sent = client.get("/results.csv", query_string=query).data.decode("utf-8-sig")
    assert sent == Path("all.csv").read_text("utf-8-sig")
    in_python = results_table(study[0], temperature=kelvin, rule=rule)
    in_csv = pd.read_csv("all.csv")
    assert list(in_csv) == list(in_python)
    assert in_csv[TERMS].to_numpy() == pytest.approx(in_python[TERMS].to_numpy(), abs=1e-14)
    for row, as_printed in zip(records(in_python), expected, strict=True):
        labels = {f"label:{name}": value for name, value in as_printed.pop("labels").items()}
        assert json.loads(json.dumps(row)) == dict.fromkeys(row) | as_printed | labels
    table = page_of(client, "/results", **query).get_element_by_id("results")
    assert [(row["G corr / eV"], row["flags"]) for row in rows_of(table)] == [
        (f"{row['gibbs_correction_ev']:.4f}", " ".join(row["flags"]).replace("_", " "))
        for row in expected
    ]


def test_a_system_shows_its_g_and_its_curve(client, printed, documents):
    rows = {row["id"]: row for row in printed("gibbs -T 500 --rule paper")}
    for name in ("unstable", "O2", "map", "band", "heavy", "held"):
        row = rows[documents[name].id]
        page = page_of(client, f"/system/{row['id'][:8]}", temperature=500, rule="paper")
        assert f"{row['gibbs_correction_ev']:.4f} eV at 500 K, paper rule" in words(page)
        spectrum, terms, *_ = figures_of(page)
        assert spectrum["data"][0]["x"] == pytest.approx(row["frequencies_cm"])
        curve = terms["data"][0]
        assert curve["y"][curve["x"].index(500)] == pytest.approx(row["gibbs_correction_ev"])


def test_a_spectrum_has_the_other_methods_on_that_geometry_alone(client, documents):
    spectrum = figures_of(page_of(client, f"/system/{documents['O hcp'].id}"))[0]
    assert [each["text"] for each in spectrum["layout"]["annotations"]] == ["emt", REFERENCE]
    own, stiffer = (np.array(trace["x"]) for trace in spectrum["data"])
    assert stiffer == pytest.approx(own * 1.2**0.5)


def test_flags_are_counted_and_explained(client, documents):
    flags = documents["unstable"].flags
    assert flags[0].meaning in words(page_of(client, f"/system/{documents['unstable'].id}"))
    found = listed_ids(page_of(client, "/results", flag=flags[0]))
    assert documents["unstable"].id in found
    counts = words(page_of(client, "/").get_element_by_id("flagged"))
    assert f"{len(found)}{flags[0].replace('_', ' ')}{flags[0].meaning}" in counts
    doubtful, sound = (download(client, flag=each)["flags"] for each in ("any", "none"))
    assert (doubtful != "[]").all()
    assert (sound == "[]").all()
    assert len(doubtful) + len(sound) == len(download(client))


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ({"search": "SITE=hcp vasp"}, ["DFT O hcp"]),
        ({"adsorbate": "N", "method": "emt"}, ["N fcc"]),
        ({"surface": "Al"}, ["band", "unstable"]),
        ({"surface": "Al,Pt"}, []),
        ({"kind": "gas"}, ["O2", "N2", "H2"]),
        ({"search": ".*"}, []),
        ({"method": '{"$ne": ""}'}, []),
    ],
)
def test_filters(client, study, documents, query, names):
    found = listed_ids(page_of(client, "/results", **query))
    assert found[::-1] == list(results_table(study[0], **query).get("id", []))
    assert sorted(found) == sorted(documents[name].id for name in names)


def test_a_label_filters_as_in_python(client, study):
    found = listed_ids(page_of(client, "/results", label="site=hcp"))
    assert found[::-1] == results_table(study[0], labels={"site": "hcp"})["id"].tolist()


def test_each_key_of_a_map_sorts(study, documents):
    row = results_table(study[0]).set_index("id").loc[documents["map"].id]
    plain = results_table(study[0], kind="gas").columns
    for key in set(row.dropna().index) - {*plain, "samples"}:
        if not key.startswith("label:"):
            assert results_table(study[0], surface="Pt", sort=key)[key].notna()[0], key


def test_pages_follow_the_sort_without_gaps(client, monkeypatch):
    monkeypatch.setattr(results, "ROWS", 10)
    order = {"sort": "gibbs_correction_ev", "descending": "false", "temperature": 700}
    table = download(client, **order)
    assert table["gibbs_correction_ev"].is_monotonic_increasing
    pages = [listed_ids(page_of(client, "/results", page=n, **order)) for n in (1, 2, 3)]
    assert len(pages[0]) == 10
    assert [id for page in pages for id in page] == table["id"].tolist()
    assert "past the last" in words(page_of(client, "/results", page=9))


def test_a_spreadsheet_finds_no_formula(client, documents):
    row = download(client).set_index("id").loc[documents["markup"].id]
    assert row["source"] == row["method"] == f"'{MARKUP}"
    assert row["label:@note"] == MARKUP[1:]


def test_accuracy_is_that_of_hessflow_compare(client, cli, study, documents):
    cli(f"compare -T 600 --output table.json --store '{study[0]}'")
    expected = json.loads(Path("table.json").read_text())
    page = page_of(client, "/accuracy", temperature=600)
    shown = [row for table in page.iter("table") for row in rows_of(table)]
    assert [(int(row["systems"]), row["G / eV"], row["ν / cm⁻¹"]) for row in shown] == [
        (row["n"], f"{row['gibbs_mae_ev']:.3f}", f"{row['frequency_mae_cm']:.0f}")
        for row in expected
    ]
    points = next(each for each in figures_of(page)[2]["data"] if each["name"] == "emt")
    for name in ("O fcc", "H fcc"):
        at = points["customdata"].index(f"/system/{documents[name].id}?temperature=600")
        for side, document in {"x": documents[f"DFT {name}"], "y": documents[name]}.items():
            value = gibbs_correction(document, temperature=600).gibbs_correction_ev
            assert points[side][at] == pytest.approx(value, abs=1e-4)


def test_a_thinned_plot_keeps_the_worst_points():
    true, errors = np.zeros(1000), np.random.default_rng(0).normal(size=1000)
    thinned = Parity(true, errors, np.arange(1000), np.ones(1000, int)).thinned(100)
    assert len(set(thinned.rows)) == 100
    assert set(np.argsort(abs(errors))[-10:]) <= set(thinned.rows)
    assert thinned.errors.tolist() == errors[thinned.rows].tolist()


def test_reactions_are_those_of_hessflow_reactions(client, printed):
    Path("steps.txt").write_text(STEPS)
    expected = printed("reactions steps.txt -T 650 --pressure N2=0.01")
    page = page_of(client, "/reactions", steps=STEPS, temperature=650, pressure="N2=0.01")
    shown = rows_of(page.get_element_by_id("steps"))
    assert [(row["ΔG / eV"], row["k → / s⁻¹"]) for row in shown] == [
        (f"{row['delta_g_ev']:z.3f}", f"{row['k_forward_per_s']:.2e}") for row in expected
    ]
    levels = figures_of(page)[0]["data"][-1]["y"]
    assert levels[-1] == pytest.approx(sum(row["delta_g_ev"] for row in expected))


@pytest.mark.parametrize("seed", range(3))
def test_the_viewer_gets_a_whole_molecule_above_its_slab(seed):
    atoms = methoxy_on_platinum()
    moved, order = scrambled(atoms, seed)
    shown = scene(vibrate(moved))
    molecule, slab = shown["positions"][order >= 12], shown["positions"][order < 12]
    bonds = atoms[order[order >= 12]].get_all_distances(mic=True)
    assert np.linalg.norm(molecule - molecule[:, None], axis=2) == pytest.approx(bonds, abs=0.01)
    gap = atoms.positions[12:, 2].min() - atoms.positions[:12, 2].max()
    assert molecule[:, 2].min() - slab[:, 2].max() == pytest.approx(gap, abs=0.01)
