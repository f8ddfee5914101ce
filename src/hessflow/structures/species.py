"""Names of molecules, by their bond graph.

Each graph has one standard name, which reads back as that graph: a condensed formula such as COOH
where one is unmistakable, and otherwise SMILES in braces, such as {C1CO1}. Clusters of metal
and very large molecules are their formula and a hash. Separate molecules are joined by +.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import chain, combinations, islice, product

import numpy as np
from ase import Atoms
from ase.formula import Formula

from hessflow.errors import SettingsError, action
from hessflow.structures.bonds import find_bonds
from hessflow.structures.common_names import with_formulas
from hessflow.structures.condensed import LONGEST, readings, spellings
from hessflow.structures.skeleton import (
    VALENCE,
    Bond,
    Group,
    Skeleton,
    molecules_of,
    read_smiles,
    write_smiles,
)

# Standard names that the rules of spelling would not choose.
CUSTOMARY = (
    "C2 C6H6 CCH CCH2 CCH3 CO2 CO3 H2 H2CO3 H2O H2S H2SO4 H3O HBr HCN HCO3 HCOO HCOOH HCl HF HI "
    "HNCO HNO HNO3 HOCN HONO HOOH N2 N2O N2O4 NCO NNH O2 O3 OCCO ONOOH OOH SO2 BrO ClO IO "
    "ONNO PO4 SO4"
)
# Formulas that mean something else than the rules of reading would give, or more.
IDIOMS = {
    "(CH2OH)2": "HOCH2CH2OH",
    "(CHO)2": "OCHCHO",
    "(CN)2": "NCCN",
    "(COOH)2": "HOOCCOOH",
    "C2H2": "CHCH",
    "C2H4": "CH2CH2",
    "C2H4(OH)2": "HOCH2CH2OH",
    "C2N2": "NCCN",
    "C2O": "CCO",
    "C2O2": "OCCO",
    "C3": "CCC",
    "C3H6": "CH3CHCH2",
    "C3O2": "OCCCO",
    "C6H6": "C6H5H",
    "CH2OOH": "OCH2OH CH2(OOH)",
    "CH3NO2": "O2NCH3",
    "CHOCH3": "CH3CHO CH3OCH",
    "CON": "NCO C(ON)",
    "CSO": "OCS C(SO)",
    "H2CO3": "HOCOOH",
    "H2SO3": "HOSOOH",
    "H2SO4": "HOSO2OH",
    "H3NO": "NH2OH ONH3",
    "H3PO4": "OP(OH)3",
    "HCO2": "HCOO",
    "HCO3": "HOCOO",
    "HN3": "HNNN",
    "HNO2": "HONO",
    "HNO3": "HONO2",
    "HSO4": "HOSO3",
    "N2H4": "NH2NH2",
    "N2H5": "NH2NH3",
    "N2O": "NNO",
    "N2O4": "O2NNO2",
    "N2O5": "O2NONO2",
    "N3": "NNN",
    "NON": "NNO N(ON)",
    "NOON": "NO2N N(OON)",
    "O3": "OOO",
    "OCOO": "CO3 OC(OO)",
    "ONOO": "NO3 ON(OO)",
    "ONOOH": "HOONO",
    "OOCO": "CO3 OC(OO)",
    "SOC": "S(O)C S(OC)",
}
LARGEST_SPELT = 12  # atoms other than H, in a name that is a condensed formula
LARGEST_ENUMERATED = 4  # and in a sum formula whose isomers are listed
MOST_LISTED = 6
LONGEST_NAME = 2000  # characters
MOST_ATOMS = 10**6
HASHED = re.compile(r"([A-Za-z\d]+)#[\da-f]{6}")
BACKBONE_VALENCE = {"C": 4, "N": 3, "S": 4}


def species_of(molecule: Atoms) -> str:
    """Return the standard name of these atoms' bond graph. Bonds to a slab play no part."""
    return name_of_bonds(tuple(molecule.symbols), _graph_of(molecule))


def molecules_in(atoms: Atoms) -> list[tuple[str, Atoms]]:
    """Return the molecules that `species_of` joins by +, each with its name, in that order."""
    pieces = [frozenset([atom]) for atom in range(len(atoms))]
    for first, second in _graph_of(atoms):
        joined = pieces[first] | pieces[second]
        pieces = [joined if atom in joined else own for atom, own in enumerate(pieces)]
    molecules = (atoms[sorted(each)] for each in dict.fromkeys(pieces))
    return sorted(((species_of(each), each) for each in molecules), key=lambda each: each[0])


def _graph_of(molecule: Atoms) -> frozenset[Bond]:
    bonds = find_bonds(molecule)
    bonds = bonds.select(np.argsort(bonds.distances))
    edges, taken = [], set[int]()
    for pair in zip(bonds.first.tolist(), bonds.second.tolist(), strict=True):
        hydrogens = {atom for atom in pair if molecule.numbers[atom] == 1}
        if pair[0] != pair[1] and not hydrogens & taken:  # an H keeps only its shortest bond
            edges.append(pair)
            taken |= hydrogens
    return frozenset(edges)


@lru_cache(maxsize=4096)
def name_of_bonds(symbols: tuple[str, ...], bonds: frozenset[Bond]) -> str:
    """Return the standard name of these atoms with these bonds, as pairs of their indices."""
    return "+".join(sorted(map(_name, molecules_of(symbols, bonds))))


@lru_cache(maxsize=4096)
def species_named(name: str) -> str | None:
    """Return the standard name of a molecule however it is spelt: OCH3 and {C[O]} are CH3O.

    Returns
    -------
    str or None
        None for a sum formula of several isomers, like C2H4O.

    Raises
    ------
    SettingsError
        If the text is no formula, or may mean two molecules.
    """
    formula_named(name)
    names = [each for piece in _pieces(name) for each in _names_in(piece)]
    if None not in names:
        return "+".join(sorted(filter(None, names)))
    if len(names) > 1:  # the formula of the whole would also select what has other pieces
        raise isomers_error(next(each for each in _pieces(name) if None in _names_in(each)))
    return None


@lru_cache(maxsize=4096)
def formula_named(name: str) -> str:
    """Return the sum formula of a name, in Hill order."""
    atoms = sum(map(_atoms_in, _pieces(name)), Counter[str]())
    return str(Formula.from_dict(atoms).format("hill"))


def skeleton_named(name: str) -> Skeleton | None:
    """Return the bond graph of one molecule's standard name; None for a hash or a sum formula."""
    if HASHED.fullmatch(name) or "+" in name:
        return None
    if name.startswith("{"):
        return read_smiles(name[1:-1])[0].canonical()
    return next(iter(_meanings(name)), None)


def has_metal(name: str) -> bool:
    """Whether a name has elements for which valences, and hence isomers, mean little."""
    return not Formula(formula_named(name)).count().keys() <= VALENCE.keys()


def isomers_error(formula: str) -> SettingsError:
    """Return the refusal of a sum formula where one molecule is needed."""
    isomers = sorted(_isomers(formula), key=lambda each: (each.bond_orders()[1], each.has_ring))
    names = [*map(_name, isomers[:MOST_LISTED])]
    if len(isomers) > MOST_LISTED:
        names.append("others")
    listed = f", which may be {_either(names)}" if len(names) > 1 else ""
    stored = "" if listed else f"; {action('list', adsorbate=formula)} shows the stored ones"
    return SettingsError(
        f"{formula} is a sum formula{listed}; write the isomer that you mean, as a condensed "
        f"formula or as SMILES in braces, like {{CC=O}}{stored}"
    )


def _either(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}"


def _pieces(name: str) -> list[str]:
    """Split a name at its + signs, and drop the stars that mark molecules as adsorbed."""
    if len(name) > LONGEST_NAME:
        raise SettingsError(f"{name[:20]}… is over the limit of {LONGEST_NAME} characters")
    text = re.sub(r"(\{[^{}]*\})|[*\s]", r"\1", with_formulas(name))
    return re.findall(r"(?:^|\+)((?:\{[^{}]*\}|[^+])*)", text)


def _atoms_in(piece: str) -> Counter[str]:
    if re.fullmatch(r"\{[^{}]*\}", piece):
        found = (Formula(each.formula).count() for each in read_smiles(piece[1:-1].strip()))
        return sum(map(Counter, found), Counter[str]())
    hashed = HASHED.fullmatch(piece)
    text = hashed[1] if hashed else piece
    is_formula = re.fullmatch(r"(?:\(*[A-Z][a-z]?(?:[1-9]\d*)?(?:\)(?:[1-9]\d*)?)*)+", text)
    try:
        atoms = Counter(Formula(text, strict=True).count() if is_formula else ())
    except (ValueError, IndexError, RecursionError):
        atoms = Counter()
    if not atoms:
        raise SettingsError(
            f"{piece!r} is not a chemical formula; write it like CH3O, with capitals, or as SMILES "
            "in braces, like {CC=O}"
        )
    if atoms.total() > MOST_ATOMS:
        raise SettingsError(f"{piece[:80]} is over the limit of a million atoms")
    return atoms


def _names_in(piece: str) -> list[str | None]:
    """Return the standard name of each molecule in one piece; None for a sum formula."""
    if piece.startswith("{"):
        return [*map(_name, read_smiles(piece[1:-1].strip()))]
    if hashed := HASHED.fullmatch(piece):
        return [_hashed_named(piece, hashed[1])]
    meanings = _meanings(piece)
    if len(meanings) > 1:
        both = [_with_smiles(each) for each in meanings[:MOST_LISTED]]
        raise SettingsError(f"{piece} may be {_either(both)}; write the one that you mean")
    if not meanings and not _is_summed(piece):
        raise SettingsError(
            f"{piece} does not tell how its atoms are bonded; write each group with its own H, "
            "like CH3CH(OH)CH3, or write SMILES in braces, like {CC(O)C}"
        )
    return [_name(meanings[0]) if meanings else None]


def _with_smiles(skeleton: Skeleton) -> str:
    return " = ".join(dict.fromkeys([_name(skeleton), f"{{{write_smiles(skeleton)}}}"]))


def _hashed_named(name: str, formula: str) -> str:
    """Return the standard name of the molecule that a formula and a hash stand for."""
    atoms = _atoms_in(formula)
    if has_metal(formula) or atoms.total() - atoms["H"] > LONGEST:
        return name
    for each in chain(_meanings(formula), _isomers(formula)):
        if _hashed(each) == name:
            return _name(each)
    raise SettingsError(
        f"{name} is named by its SMILES, which {action('list', adsorbate=formula)} shows"
    )


@lru_cache(maxsize=4096)
def _meanings(text: str) -> list[Skeleton]:
    """Return the molecules that a formula may mean; none if it does not tell the bonds."""
    if text in IDIOMS:
        return [each for spelling in IDIOMS[text].split() for each in readings(spelling)]
    atoms = _atoms_in(text)
    heavy = atoms.total() - atoms["H"]
    if not heavy and atoms["H"] <= 2:
        return [Skeleton((Group("H", atoms["H"] - 1),), ())]
    if heavy == 1:
        return [Skeleton((Group(min(atoms.keys() - {"H"}), atoms["H"]),), ())]
    # Hill order sorts the atoms whatever their bonds, but CH3O and CH3NO are meant as written.
    is_sorted = text == formula_named(text) or re.match(r"H\d*[^O\d]", text)
    has_count = re.search(r"[A-GI-Za-z]\d", text)
    is_long = heavy > 2 and text == formula_named(text) and not text.startswith("CH3")
    hides_bonds = _is_summed(text) and "H" in atoms and ((is_sorted and has_count) or is_long)
    if not hides_bonds and (found := readings(text)):
        return found
    isomers = list(islice(_isomers(text), 2)) if _is_summed(text) else []
    # Halogens take more O than their valence tells, as in ClO2.
    is_oxyhalide = heavy > 2 and "O" in atoms and atoms.keys() & {"Cl", "Br", "I"}
    return [] if len(isomers) > 1 or is_oxyhalide else isomers


def _is_summed(text: str) -> bool:
    """Whether it could be a sum formula, which has each element once."""
    symbols = re.findall(r"[A-Z][a-z]?", text)
    return text.isalnum() and len(set(symbols)) == len(symbols)


def _isomers(formula: str) -> Iterator[Skeleton]:
    """Yield all isomers of a small formula that keep to the usual valences."""
    atoms = _atoms_in(formula)
    hydrogens, seen = atoms.pop("H", 0), set[Skeleton]()
    if not 0 < atoms.total() <= LARGEST_ENUMERATED:
        return
    symbols = list(atoms.elements())
    pairs = list(combinations(range(len(symbols)), 2))
    for size in range(len(symbols) - 1, len(pairs) + 1):
        for bonds in combinations(pairs, size):
            if len(molecules_of(symbols, bonds)) > 1:
                continue
            taken = Counter(atom for bond in bonds for atom in bond)
            room = [range(VALENCE.get(s, 6) - taken[n] + 1) for n, s in enumerate(symbols)]
            for counts in (each for each in product(*room) if sum(each) == hydrogens):
                isomer = Skeleton(tuple(map(Group, symbols, counts)), bonds).canonical()
                if isomer not in seen:
                    seen.add(isomer)
                    yield isomer


@lru_cache(maxsize=4096)
def _name(skeleton: Skeleton) -> str:
    """Return a molecule's standard name: customary, condensed, SMILES or hashed."""
    is_covalent = all(group.symbol in VALENCE for group in skeleton.groups)
    if len(skeleton.groups) > LONGEST or (skeleton.has_ring and not is_covalent):
        return _hashed(skeleton)
    skeleton = skeleton.canonical()
    if skeleton in _customary():
        return _customary()[skeleton]
    if len(skeleton.groups) <= LARGEST_SPELT and not skeleton.has_ring:
        for text in spellings(skeleton):
            if _meanings(text) == [skeleton]:
                return text
    return f"{{{write_smiles(skeleton)}}}" if is_covalent else _hashed(skeleton)


@cache
def _customary() -> dict[Skeleton, str]:
    return {_meanings(name)[0]: name for name in CUSTOMARY.split()}


def _hashed(skeleton: Skeleton) -> str:
    import networkx

    graph = networkx.Graph(skeleton.bonds)
    graph.add_nodes_from(
        (atom, {"symbol": each.symbol}) for atom, each in enumerate(skeleton.groups)
    )
    for atom, group in enumerate(skeleton.groups):
        for hydrogen in range(len(graph), len(graph) + group.hydrogens):
            graph.add_node(hydrogen, symbol="H")
            graph.add_edge(atom, hydrogen)
    hashed = networkx.weisfeiler_lehman_graph_hash(graph, node_attr="symbol", iterations=8)
    return f"{skeleton.formula}#{hashed[:6]}"


def renamed(former: str) -> str:
    """Translate a name from a result that has no ``checks_version`` into the standard name.

    A hash that tells no molecule stays as it is.
    """
    return "+".join(sorted(map(_renamed_molecule, former.split("+"))))


def _renamed_molecule(former: str) -> str:
    if "#" in former or re.match(r"H(?![a-z])|.*[A-GI-Za-z]\d", former):  # no spelt-out formula
        with suppress(SettingsError):
            return species_named(former) or former
        return former
    # H was on the atom before it, and any other atom on the last C, N or S with a bond to spare.
    symbols, bonds, anchors = list[str](), list[tuple[int, int]](), list[int]()
    backbone = previous = -1
    text = re.sub(r"(\([^()]*\))(\d+)", lambda group: group[1] * int(group[2]), former)
    for symbol, count in re.findall(r"([A-Z][a-z]?|[()])(\d*)", text):
        if symbol == "(":
            anchors.append(backbone)
        elif symbol == ")":
            backbone = previous = anchors.pop()
        elif symbol == "H":
            bonds += [(previous, len(symbols) + n) for n in range(int(count or 1))]
            symbols += ["H"] * int(count or 1)
        else:
            taken = sum(backbone in bond for bond in bonds)
            has_room = backbone >= 0 and taken < BACKBONE_VALENCE[symbols[backbone]]
            if symbols:
                bonds.append((backbone if has_room else previous, len(symbols)))
            previous = len(symbols)
            backbone = previous if symbol in BACKBONE_VALENCE else backbone
            symbols.append(symbol)
    return name_of_bonds(tuple(symbols), frozenset(bonds))
