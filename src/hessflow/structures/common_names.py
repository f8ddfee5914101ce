"""The names by which the field knows its usual adsorbates and gases."""

import re

# Hydrogen, oxygen and nitrogen are left out, since each may be an atom or a molecule.
FORMULAS = {
    "acetaldehyde": "CH3CHO",
    "acetate": "CH3COO",
    "acetic acid": "CH3COOH",
    "acetone": "CH3COCH3",
    "acetyl": "CH3CO",
    "acetylene": "CHCH",
    "amino": "NH2",
    "ammonia": "NH3",
    "benzene": "C6H6",
    "bicarbonate": "HCO3",
    "carbon dioxide": "CO2",
    "carbon monoxide": "CO",
    "carbonate": "CO3",
    "carboxyl": "COOH",
    "dihydrogen": "H2",
    "dimethyl ether": "CH3OCH3",
    "dinitrogen": "N2",
    "dioxygen": "O2",
    "ethane": "CH3CH3",
    "ethanol": "CH3CH2OH",
    "ethene": "CH2CH2",
    "ethoxy": "CH3CH2O",
    "ethyl": "CH3CH2",
    "ethylene": "CH2CH2",
    "ethylidene": "CH3CH",
    "ethylidyne": "CCH3",
    "formaldehyde": "CH2O",
    "formate": "HCOO",
    "formic acid": "HCOOH",
    "formyl": "CHO",
    "hydrazine": "NH2NH2",
    "hydrogen peroxide": "HOOH",
    "hydrogen sulfide": "H2S",
    "hydroperoxyl": "OOH",
    "hydroxyl": "OH",
    "hydroxylamine": "NH2OH",
    "hydroxymethyl": "CH2OH",
    "methane": "CH4",
    "methanol": "CH3OH",
    "methoxy": "CH3O",
    "methyl": "CH3",
    "methylene": "CH2",
    "methylidyne": "CH",
    "nitrate": "NO3",
    "nitric oxide": "NO",
    "nitrogen dioxide": "NO2",
    "nitrous oxide": "N2O",
    "propane": "CH3CH2CH3",
    "propene": "CH3CHCH2",
    "propylene": "CH3CHCH2",
    "sulfur dioxide": "SO2",
    "vinyl": "CH2CH",
    "water": "H2O",
}
_BY_LETTERS = {name.replace(" ", ""): formula for name, formula in FORMULAS.items()}
_ANY = "|".join(sorted(FORMULAS, key=len, reverse=True)).replace(" ", " ?")
_WORD = re.compile(rf"(?<![A-Za-z_@])(?:{_ANY})(?![A-Za-z\d]|[^\[]*\])", re.IGNORECASE | re.ASCII)


def with_formulas(text: str) -> str:
    """Replace each common name by its formula: ``formate*`` gives ``HCOO*``. Labels in [] stay."""
    return _WORD.sub(lambda word: _BY_LETTERS[word[0].lower().replace(" ", "")], text)
