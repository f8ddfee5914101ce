"""A molecule's bond graph, in a form that is equal for any order of its atoms, and as SMILES."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple, Self

from ase import Atoms
from ase.formula import Formula

from hessflow.errors import SettingsError

VALENCE = {"C": 4, "Si": 4, "B": 3, "N": 3, "P": 3, "O": 2, "S": 2, "Se": 2}
VALENCE |= dict.fromkeys(("H", "F", "Cl", "Br", "I"), 1)
NEED_BRACKETS = ("H", "Si", "Se")  # in SMILES, whatever their valence
MOST_BONDS = 8  # of a non-metal atom in SMILES
CONFORMERS = 30  # that are tried in building a molecule

Bond = tuple[int, int]


class Group(NamedTuple):
    """An atom with its hydrogens, like CH3. H2 is an H with one."""

    symbol: str
    hydrogens: int = 0

    def __str__(self) -> str:
        return self.symbol + {0: "", 1: "H"}.get(self.hydrogens, f"H{self.hydrogens}")


class Skeleton(NamedTuple):
    """The groups of one molecule and the bonds between them, without bond orders."""

    groups: tuple[Group, ...]
    bonds: tuple[Bond, ...]

    def canonical(self) -> Self:
        """Renumber it, so that two skeletons are equal exactly if they are the same graph."""
        neighbours = self.neighbours()
        ranks = _ranked([(len(near), g) for near, g in zip(neighbours, self.groups, strict=True)])
        return min(map(self._renumbered, _numberings(ranks, neighbours, _ring_system(neighbours))))

    def neighbours(self) -> list[list[int]]:
        """List the groups that each group is bonded to."""
        found: list[list[int]] = [[] for _ in self.groups]
        for first, second in self.bonds:
            found[first].append(second)
            found[second].append(first)
        return found

    @property
    def formula(self) -> str:
        """The sum formula, in Hill order."""
        counts = Counter(group.symbol for group in self.groups)
        counts += Counter(H=sum(group.hydrogens for group in self.groups))
        return str(Formula.from_dict(counts).format("hill"))

    @property
    def has_ring(self) -> bool:
        return len(self.bonds) >= len(self.groups)

    def bond_orders(self) -> tuple[dict[Bond, int], int]:
        """Return the bond orders of a Lewis structure, and its number of unpaired electrons."""
        neighbours, orders = self.neighbours(), dict.fromkeys(self.bonds, 1)
        free = [self._free_valence(atom, neighbours) for atom in range(len(neighbours))]
        while open_bonds := [b for b in orders if orders[b] < 3 and free[b[0]] and free[b[1]]]:
            # The atom with the fewest possible partners chooses first, and O before others.
            choices = Counter(atom for bond in open_bonds for atom in bond)
            bond = min(
                open_bonds, key=lambda b: min((choices[a], self.groups[a].symbol != "O") for a in b)
            )
            orders[bond] += 1
            for atom in bond:
                free[atom] -= 1
        return orders, sum(free)

    def _free_valence(self, atom: int, neighbours: list[list[int]]) -> int:
        symbol, hydrogens = self.groups[atom]
        near = neighbours[atom]
        bonds = hydrogens + len(near)
        oxides = sum(self.groups[each] == Group("O") and not neighbours[each][1:] for each in near)
        if (symbol, bonds) == ("N", 3) and oxides > 1:  # a nitro group
            return 2
        if symbol in ("P", "S") and oxides:  # as in SO3H
            return min(oxides, max((6 if symbol == "S" else 5) - bonds, 0))
        return max(VALENCE.get(symbol, 0) - bonds, 0)

    def _renumbered(self, numbers: list[int]) -> Self:
        groups = tuple(group for _, group in sorted(zip(numbers, self.groups, strict=True)))
        ends = ((numbers[first], numbers[second]) for first, second in self.bonds)
        return type(self)(groups, tuple(sorted((min(pair), max(pair)) for pair in ends)))


def molecules_of(symbols: Sequence[str], bonds: Iterable[Bond]) -> list[Skeleton]:
    """Split atoms with these ``bonds`` into molecules. No H may have two bonds."""
    neighbours: list[set[int]] = [set() for _ in symbols]
    for first, second in bonds:
        neighbours[first].add(second)
        neighbours[second].add(first)
    molecules, seen = [], set[int]()
    for start in sorted(range(len(symbols)), key=lambda atom: symbols[atom] == "H"):
        if start in seen:
            continue
        atoms, groups = [start], []
        for atom in atoms:
            hydrogens = {each for each in neighbours[atom] if symbols[each] == "H"}
            groups.append(Group(symbols[atom], len(hydrogens)))
            atoms += sorted(neighbours[atom] - hydrogens - seen - {start})
            seen |= neighbours[atom] | {atom}
        numbers = {atom: number for number, atom in enumerate(atoms)}
        pairs = ((numbers[a], numbers.get(b, -1)) for a in atoms for b in neighbours[a])
        molecules.append(Skeleton(tuple(groups), tuple(p for p in pairs if p[0] < p[1])))
    return molecules


def _ranked(keys: Sequence[tuple]) -> list[int]:
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    return [ranks[key] for key in keys]


def _ring_system(neighbours: list[list[int]]) -> set[int]:
    """Return the atoms that are left when all side chains are cut off."""
    atoms = set(range(len(neighbours)))
    while ends := {atom for atom in atoms if len(atoms.intersection(neighbours[atom])) < 2}:
        atoms -= ends
    return atoms


def _numberings(
    ranks: list[int], neighbours: list[list[int]], in_rings: set[int]
) -> Iterator[list[int]]:
    """Yield numberings by Morgan's refinement of ranks, with ties broken in every way."""
    while max(ranks) + 1 < len(ranks):
        around = [tuple(sorted(ranks[each] for each in near)) for near in neighbours]
        if (refined := _ranked(list(zip(ranks, around, strict=True)))) == ranks:
            break
        ranks = refined
    tied = [atom for atom, rank in enumerate(ranks) if ranks.count(rank) > 1]
    if not tied:
        yield ranks
        return
    first = min(tied, key=lambda atom: (atom not in in_rings, ranks[atom]))
    # Tied atoms are interchangeable in side chains, and wherever they share all their neighbours.
    rivals = (
        [atom for atom in tied if ranks[atom] == ranks[first]] if first in in_rings else [first]
    )
    apart = {frozenset(neighbours[atom]): atom for atom in rivals}.values()
    for chosen in {frozenset([atom, *neighbours[atom]]): atom for atom in apart}.values():
        split = _ranked([(rank, atom != chosen) for atom, rank in enumerate(ranks)])
        yield from _numberings(split, neighbours, in_rings)


def read_smiles(text: str) -> list[Skeleton]:
    """Return the molecules of a SMILES text. A * is the surface: *OC is methoxy, as is C[O]."""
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
    found = [each for each in molecules_of(symbols, bonds) if each.groups[0].symbol != "*"]
    if not found:
        raise SettingsError(f"{{{text}}} has no atoms")
    return found


def write_smiles(skeleton: Skeleton) -> str:
    """Write SMILES, always the same text for the same canonical skeleton.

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
            if atom == bond[1]:
                text += _sign(orders[bond])
            if atom in bond:
                text += f"%{number}" if number > 9 else str(number)
        branches = [_sign(orders[_bond(atom, each)]) + written(each) for each in children[atom]]
        *sides, last = sorted(branches, key=len) or [""]
        return text + "".join(f"({side})" for side in sides) + last

    return written(0)


def build_molecule(skeleton: Skeleton) -> Atoms | None:
    """Build the conformer that a force field finds lowest; None if RDKit cannot."""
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
