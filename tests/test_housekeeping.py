"""Copying and removing by filters."""

from pathlib import Path

import pytest
from ase.build import add_adsorbate, fcc111
from ase.constraints import FixAtoms
from ase.io import write

from hessflow import SettingsError, copy_results, open_store, remove_results

STEP = "'N2(g) + 2* -> 2 N*'"


@pytest.fixture(autouse=True)
def study(cli):
    """N and O on Pt and Pd, with both clean slabs and N2."""
    for metal in ("Pt", "Pd"):
        for symbol in "NO":
            slab = fcc111(metal, (2, 2, 2), vacuum=6)
            slab.set_constraint(FixAtoms(range(len(slab))))
            add_adsorbate(slab, symbol, 1.2, "fcc")
            write(f"{symbol}_{metal}.traj", slab)
    cli("vib N_Pt.traj N_Pd.traj O_Pt.traj O_Pd.traj -p emt --relax --label study=a")
    assert cli(f"reactions {STEP} --surface Pt --surface Pd --compute").status == 0


def formulas(cli, store):
    return sorted(row["formula"] for row in cli(f"list --store {store} --json").rows)


def test_a_filtered_copy_brings_the_clean_slab_that_its_reactions_need(cli):
    told = cli("copy hessflow.db part.db --surface Pt --adsorbate N").err
    assert "2 copied, 0 already" in told
    assert "1 of these are single points" in told
    assert formulas(cli, "part.db") == ["NPt8", "Pt8"]
    assert copy_results("hessflow.db", "part.db", kind="gas")[:3] == (1, 0, 0)
    (part,) = cli(f"reactions {STEP} --store part.db --json").rows
    (whole,) = cli(f"reactions {STEP} --surface Pt --json").rows
    assert part == whole
    with open_store("part.db") as part:
        assert copy_results("hessflow.db", part, labels={"study": "a"})[:3] == (4, 2, 2)
        assert part.count() == 7


def test_filters_that_choose_nothing_or_are_repeated_change_nothing(cli):
    assert "nothing was copied" in cli("copy hessflow.db part.db --surface Au").err
    assert not Path("part.db").exists()
    assert "--adsorbate is given twice" in cli("remove --adsorbate N --adsorbate O --yes").err
    for filters in {}, {"labels": {}}, {"surface": None}:
        with pytest.raises(SettingsError, match="give a filter"):
            remove_results("hessflow.db", **filters)
    assert remove_results("hessflow.db", surface="Pd", dry_run=True) == (2, 0)
    assert len(formulas(cli, "hessflow.db")) == 7
    assert remove_results("hessflow.db", surface="Pd") == (2, 0)
    assert formulas(cli, "hessflow.db") == ["N2", "NPt8", "OPt8", "Pd8", "Pt8"]
