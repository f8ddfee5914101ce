"""A search reads names as the tables write them."""

import pytest

from hessflow.analysis.search import Search

FIELDS = ["adsorbate", "adsorbate_formula", "kind", "formula", "surface_elements"]
FIELDS += ["site", "type", "source"]
RESULTS = {
    "O": ("O", "O", "minimum", "OPt12", ["Pt"], "fcc", "vibration", "runs/a.traj"),
    "map": ("O", "O", "minimum", "Ni12O", ["Ni"], "hcp", "cpes", None),
    "CO": ("CO", "CO", "minimum", "COPt120", ["Pt"], "top", "vibration", "CO_top.traj"),
    "CO gas": ("CO", "CO", "gas", "CO", [], None, "vibration", "CONTCAR"),
    "water": ("H2O", "H2O", "gas", "H2O", [], None, "vibration", None),
    "methoxy": ("CH3O", "CH3O", "minimum", "CH3Co12O", ["Co"], "top", "vibration", None),
    "CH2OH": ("CH2OH", "CH3O", "minimum", "CH3Ni6OPt6", ["Ni", "Pt"], "top", "vibration", None),
    "saddle": ("CO+O", "CO2", "transition_state", "CO2Pt12", ["Pt"], None, "saddle", None),
    "slab": (None, None, None, "Pt12", None, None, "single_point", "Pt(111)"),
}


@pytest.mark.parametrize(
    ("words", "found"),
    [
        *((words, ["CO"]) for words in ("CO*", "*CO", "co*", "OC*", "CO Pt", "co_top")),
        *((words, ["water"]) for words in ("H2O(g)", "h2o(g)", "H2O_g", "OH2")),
        *((words, ["methoxy"]) for words in ("OCH3", "CH3O*", "{C[O]}", "Co")),
        *((words, ["O"]) for words in ("O Pt", "o pt", "OPt12", "Pt12O", "fcc", "a.traj", "0000")),
        *((words, ["saddle"]) for words in ("CO+O‡", "CO2‡", "transition state", "‡")),
        ("CPES", ["map"]),
        ("CO", ["CO", "CO gas"]),
        ("co", ["CO", "CO gas", "methoxy"]),
        ("PtNi", ["CH2OH"]),
        ("Pt12", ["O", "saddle", "slab"]),
        ("gas", ["CO gas", "water"]),
        ("Pt(111)", ["slab"]),
        ("CONTCAR", ["CO gas"]),
        *((words, []) for words in ("H2O*", "N", "((", "{", ".*", "C" * 150)),
    ],
)
def test_words_mean_what_the_tables_mean_by_them(words, found):
    summaries = dict(zip(FIELDS, zip(*RESULTS.values(), strict=True), strict=True))
    count = len(RESULTS)
    summaries |= {"id": [f"{n}" * 20 for n in range(count)], "method": ["emt"] * count}
    summaries |= {"flags": [[]] * count, "label_pairs": [[]] * count}
    positions = Search(summaries).narrowed(list(range(count)), words)
    assert [list(RESULTS)[n] for n in positions] == found
