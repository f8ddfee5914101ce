"""From one saddle search to its step's free energies."""

import pytest

from hessflow import open_store
from hessflow.schemas.flags import Flag
from hessflow.schemas.vibration import RelaxSettings
from tests.analysis.reactions.surfaces import changed
from tests.dashboard.study import client_of, page_of, rows_of, words
from tests.methods.saddle.systems import dimer_ends, refine
from tests.systems import vibrate

FROZEN = RelaxSettings(fmax=0.01, max_steps=100, freeze_slab=True)
STEP = "PtPt* -> TS -> (Pt+Pt)*"


@pytest.fixture(scope="module")
def saddle():
    return refine(*dimer_ends(), adsorbate=[10, 11], freeze_slab=True)


@pytest.fixture(autouse=True)
def _stored(_own_folder, saddle):
    with open_store("hessflow.db") as store:
        store.save(saddle)


def test_compute_adds_the_minima_on_both_sides(cli, saddle):
    lacking = cli(f"reactions '{STEP}'")
    assert lacking.status == 1
    assert lacking.err.count("add --compute") == 2
    (row,) = cli(f"reactions '{STEP}' --compute --json").rows
    barriers = row["energy_barrier_forward_ev"], row["energy_barrier_reverse_ev"]
    assert barriers == pytest.approx(saddle.barriers_ev, abs=2e-3)
    assert "calculating" not in cli(f"reactions '{STEP}' --compute").err


@pytest.mark.parametrize("flags", [[], [Flag.DISSOCIATED]])
def test_a_higher_or_flagged_result_gives_way_to_the_minimum_beside_the_saddle(cli, saddle, flags):
    whole = vibrate(dimer_ends()[0], adsorbate=[10, 11], relax=FROZEN)
    with open_store("hessflow.db") as store:
        store.save(changed(whole, 0.2, flags=flags, relaxation=None))
        store.save(vibrate(dimer_ends()[1], adsorbate=[10, 11], relax=FROZEN))
    if not flags:
        (row,) = cli(f"reactions '{STEP}' --json").rows
        assert "lower_minimum" in row["flags"]
    (row,) = cli(f"reactions '{STEP}' --compute --json").rows
    assert row["energy_barrier_forward_ev"] == pytest.approx(saddle.barriers_ev[0], abs=2e-3)
    assert row["flags"] == []


def test_a_labelled_adsorbate_is_not_taken_from_a_saddle(cli):
    lacking = cli("reactions 'PtPt*[site=top] -> TS -> (Pt+Pt)*' --compute")
    assert "PtPt*[site=top]: no result on this slab; run" in lacking.err
    assert len(cli("list --json").rows) == 2


def test_the_model_may_be_named_as_for_other_commands(cli):
    assert cli(f"reactions '{STEP}' --compute --potential emt").status == 0
    assert "from ase:x.y" in cli(f"reactions '{STEP}' --potential ase:x.y").err
    assert "give -U" in cli(f"reactions '{STEP}' --potential -0.5").err


def test_the_dashboard_opens_with_the_stores_own_step(cli):
    page = page_of(client_of("hessflow.db"), "/reactions")
    assert "PtPt* + * -> TS -> 2 Pt*" in words(page.xpath("//textarea")[0])
    assert "cannot be drawn" in words(page)
    (expected,) = cli(f"reactions '{STEP}' --compute --json").rows
    page = page_of(client_of("hessflow.db"), "/reactions")
    assert STEP in words(page.xpath("//textarea")[0])
    (shown,) = rows_of(page.get_element_by_id("steps"))
    assert shown["ΔG‡ → / eV"] == f"{expected['barrier_forward_ev']:.3f}"


def test_searches_without_dft_has_no_empty_columns(cli):
    table = cli("searches").out
    assert "verified" in table
    assert "MAE" not in table
