"""SMILES: read and built in three dimensions by RDKit, and written from a bond graph."""

from itertools import count
from typing import Any

from ase import Atoms

from hessflow.errors import SettingsError
from hessflow.structures.skeleton import VALENCE, Bond, Skeleton, molecules_of

NEED_BRACKETS = ("H", "Si", "Se")
MOST_BONDS = 8
CONFORMERS = 30


def read_smiles(text: str) -> list[Skeleton]:
    """Its molecules. A * stands for the surface, so *OC is methoxy, as is C[O]."""
    from rdkit import Chem, rdBase

    # Valences go unchecked, since adsorbates and transition states break the rules.
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(text, sanitize=False) if len(text.split()) == 1 else None
        if molecule is not None:
            molecule.UpdatePropertyCache(strict=False)
        if molecule is None or Chem.SanitizeMol(molecule, Chem.SANITIZE_KEKULIZE, catchErrors=True):
            raise SettingsError(f"{{{text}}} is not valid SMILES; write it like {{CC=O}}")
    atoms = list(molecule.GetAtoms())
    for is_unfit, why in [
        (Chem.GetFormalCharge(molecule), "names are of neutral molecules"),
        (any(atom.GetIsotope() for atom in atoms), "names do not tell isotopes"),
        (set(text) & set("@/\\"), "names do not tell stereoisomers"),
    ]:
        if is_unfit:
            raise SettingsError(f"cannot use {{{text}}}: {why}; select it by a label or its id")
    symbols = [atom.GetSymbol() for atom in atoms]
    bonds = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in molecule.GetBonds()]
    bonds = [bond for bond in bonds if "*" not in (symbols[bond[0]], symbols[bond[1]])]
    for atom in atoms:
        real = sum(each.GetSymbol() != "*" for each in atom.GetNeighbors())
        most = {"H": 1}.get(atom.GetSymbol(), MOST_BONDS if atom.GetSymbol() in VALENCE else 20)
        if real + atom.GetTotalNumHs() > most:
            raise SettingsError(f"{{{text}}} has an atom of {atom.GetSymbol()} with too many bonds")
        for _ in range(atom.GetTotalNumHs()):
            bonds.append((atom.GetIdx(), len(symbols)))
            symbols.append("H")
    if not (found := [each for each in molecules_of(symbols, bonds) if each.groups[0][0] != "*"]):
        raise SettingsError(f"{{{text}}} has no atoms")
    return found


def write_smiles(skeleton: Skeleton) -> str:
    """The same text for the same canonical skeleton.

    Names are stored, so they cannot be RDKit's canonical SMILES, which change between its releases.
    """
    neighbours, orders = skeleton.neighbours(), skeleton.bond_orders()[0]
    children: dict[int, list[int]] = {}

    def explore(atom: int) -> None:
        children[atom] = []
        for each in sorted(neighbours[atom]):
            if each not in children:
                children[atom].append(each)
                explore(each)

    explore(0)
    walked = {_bond(atom, child) for atom in children for child in children[atom]}
    closures = dict(zip(sorted(orders.keys() - walked), count(1)))

    def written(atom: int) -> str:
        group = skeleton.groups[atom]
        bonds = group.hydrogens + sum(orders[_bond(atom, each)] for each in neighbours[atom])
        is_plain = bonds == VALENCE.get(group.symbol) and group.symbol not in NEED_BRACKETS
        text = group.symbol if is_plain else f"[{group}]"
        for bond, number in closures.items():
            if atom in bond:
                text += _sign(orders[bond]) * (atom == bond[1]) + "%" * (number > 9) + str(number)
        branches = [_sign(orders[_bond(atom, each)]) + written(each) for each in children[atom]]
        *sides, last = sorted(branches, key=len) or [""]
        return text + "".join(f"({side})" for side in sides) + last

    return written(0)


def built(skeleton: Skeleton) -> Atoms | None:
    """The conformer that a force field finds lowest, as the start of a relaxation."""
    from rdkit import Chem, rdBase
    from rdkit.Chem import rdDistGeom, rdForceFieldHelpers

    with rdBase.BlockLogs():
        if (bare := Chem.MolFromSmiles(write_smiles(skeleton))) is None:
            return None
        molecule = Chem.AddHs(bare)
        if not rdDistGeom.EmbedMultipleConfs(molecule, CONFORMERS, randomSeed=1):
            return None
        outcomes: Any = [(0, 0)]
        if rdForceFieldHelpers.MMFFHasAllMoleculeParams(molecule):
            outcomes = rdForceFieldHelpers.MMFFOptimizeMoleculeConfs(molecule, maxIters=2000)
    lowest = min(range(len(outcomes)), key=lambda number: round(outcomes[number][1], 3))
    symbols = [atom.GetSymbol() for atom in molecule.GetAtoms()]
    return Atoms(symbols, molecule.GetConformer(lowest).GetPositions())


def _bond(first: int, second: int) -> Bond:
    return min(first, second), max(first, second)


def _sign(order: int) -> str:
    return ("", "=", "#")[order - 1]
