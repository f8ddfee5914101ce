import pytest

from hessflow.errors import SettingsError
from hessflow.readers.reactions import read_reactions
from hessflow.structures.adsorbate import find_adsorbate
from hessflow.structures.common_names import FORMULAS
from hessflow.structures.placement import adsorbate_name
from hessflow.structures.species import species_named
from tests.systems import methoxy_on_platinum

RADICALS = {
    "acetate": "CC(=O)[O]",
    "acetyl": "C[C]=O",
    "carboxyl": "O=[C]O",
    "ethoxy": "CC[O]",
    "ethylidene": "C[CH]",
    "ethylidyne": "C[C]",
    "formate": "O=C[O]",
    "formyl": "[CH]=O",
    "hydroxymethyl": "[CH2]O",
    "methoxy": "C[O]",
    "vinyl": "C=[CH]",
}


def test_each_name_is_one_molecule_that_can_be_built():
    for name, formula in FORMULAS.items():
        assert adsorbate_name(name) == adsorbate_name(f"{name.title()}*") == species_named(formula)
    for name, smiles in RADICALS.items():
        assert species_named(name) == species_named(f"{{{smiles}}}")


def test_names_serve_in_steps_settings_and_selections():
    named, spelt = (
        read_reactions(
            "pressure {0} = 0.1\n{0}(g) + 2* -> {1}* + H*\n{1}_t + * -> {1}* + *_t".format(*each)
        )
        for each in (("formic acid", "Formate"), ("HCOOH", "HCOO"))
    )
    assert named == spelt
    assert len(find_adsorbate(methoxy_on_platinum(), "methoxy").indices) == 5
    assert species_named("water + hydroxyl") == "H2O+OH"


def test_a_name_of_both_an_atom_and_a_molecule_is_refused():
    with pytest.raises(SettingsError, match="not a chemical formula"):
        species_named("oxygen")
