"""Choose the adsorbate among the groups on a catalyst, or refuse where a chemist would ask."""

from collections import Counter

import numpy as np
from ase import Atoms
from ase.formula import Formula
from ase.symbols import symbols2numbers

from hessflow.arrays import Floats, Ints, Mask
from hessflow.errors import AdsorbateError, HessflowError, setting
from hessflow.structures.bonds import (
    ALKALI,
    HALOGENS,
    SMALLEST_FLAKE,
    TOUCHING,
    find_bonds,
    is_extended,
    is_transition_metal,
    slack,
)
from hessflow.structures.groups import SMALLEST_LIGAND, Catalyst, Group, Role
from hessflow.structures.indices import format_indices, is_fixed
from hessflow.structures.solid import MANY, SAME_LAYER
from hessflow.structures.solvent import find_solvent
from hessflow.structures.species import formula_named

ADATOM_HEIGHT = 0.8  # Å; a foreign metal atom below this is a dopant in the top layer
IN_MOLECULES = ALKALI + symbols2numbers(["B", "Si", "Ge", "As", "Sb", "Te"])  # Li2S, SiH3
MOST_LISTED = 6
# Å beyond two covalent radii: the longest bond at a saddle, and the shortest usual hydrogen bond
HALF_BOND, HYDROGEN_BOND = 0.9, 0.5


def by_bonds(atoms: Atoms) -> tuple[list[int], list[list[int]]]:
    """Return the indices of the adsorbate, and those of each spectator in an adlayer around it.

    A structure that is only a molecule has neither.

    Raises
    ------
    AdsorbateError
        If the answer would be a guess.
    """
    catalyst, dry = _without_solvent(atoms)
    is_wet = len(dry) < len(atoms)
    if catalyst is None or _is_gas(catalyst):
        return [], []
    if catalyst.dimensions == 3 and catalyst.is_metallic and not _with(catalyst, Role.SURFACE):
        raise _unclear("the cell has no vacuum")
    if not catalyst.groups and not is_wet:
        return _adatoms(catalyst), []
    candidates = _chosen(catalyst, is_wet)
    adlayer = _adlayer(catalyst, candidates)
    groups = [each for each in candidates if each not in adlayer]
    chosen = sorted(atom for group in groups for atom in group.atoms)
    if catalyst.plane is not None:
        _check_place(catalyst, groups, chosen)
        if catalyst.is_metallic:
            _check_oxide_cluster(catalyst, candidates)
    if catalyst.dimensions == 3:
        _check_guests(catalyst, chosen)
    if is_wet and (protons := [each for each in groups if each.formula in ("H3O", "H5O2")]):
        raise _unclear(f"the {protons[0].formula} may be solvent or adsorbate")
    if is_wet and len(groups) > 1 and not all(_is_bound(catalyst, each) for each in groups):
        raise _unclear(f"some of {_listed(groups)} may be dissolved in the water")
    return dry[chosen].tolist(), [dry[each.atoms].tolist() for each in adlayer]


def by_formula(atoms: Atoms, text: str) -> list[int]:
    """Return the indices of the one group with this formula, or of several joined by ``+``.

    Raises
    ------
    AdsorbateError
        If none fits, or more than one.
    """
    parts = _formulas(text, atoms)
    wanted = sum((Counter(Formula(part).count()) for part in parts), Counter[str]())
    alike = np.isin(atoms.symbols, list(wanted))
    if alike.sum() == wanted.total() and Counter(atoms.symbols[alike]) == wanted:
        return np.flatnonzero(alike).tolist()
    catalyst = Catalyst(atoms, find_bonds(atoms, TOUCHING))
    chosen: list[int] = []
    for formula, count in Counter(parts).items():
        fitting = _fitting(catalyst, formula)
        if len(fitting) != count:
            listed = "; ".join(map(format_indices, fitting[:MOST_LISTED]))
            problem = f"{len(fitting)} groups are {formula} (atoms {listed})"
            raise _unclear(problem if fitting else f"no group of atoms is plainly {formula}")
        chosen += [atom for group in fitting for atom in group]
    return sorted(set(chosen))


def check_formula(adsorbate: Atoms, text: str) -> None:
    """Refuse an ``adsorbate``, found from a clean slab, that does not have this formula."""
    named = Formula("".join(_formulas(text, adsorbate)))
    if named.count() != adsorbate.symbols.formula.count():
        raise AdsorbateError(
            f"the clean slab leaves {adsorbate.symbols.formula:hill} as the adsorbate, not {text}"
        )


def _formulas(text: str, atoms: Atoms) -> list[str]:
    """Read names as Hill formulas. In lower case, ``co`` is CO unless there is only cobalt."""
    text, present = text.replace("*", "").replace(" ", ""), set(atoms.symbols)
    for spelling in (text.upper(), text.title()) if text.islower() else (text,):
        try:
            formulas = [formula_named(part) for part in spelling.split("+")]
        except HessflowError:
            continue
        if all(set(Formula(each).count()) <= present for each in formulas):
            return formulas
    raise AdsorbateError(
        f"the structure has no {text!r}; name the adsorbate by its formula, like OH, or by its "
        "atoms' indices, like 36-40,42"
    )


def _fitting(catalyst: Catalyst, formula: str) -> list[list[int]]:
    """Return the groups with this formula. Only if there are none may a lattice atom take part."""
    groups = catalyst.groups
    if whole := [each for each in groups if each.formula == formula]:
        guests = [each for each in whole if each.role is not Role.SURFACE]
        return [each.atoms for each in guests or whole]
    variants = [sorted(each.atoms + each.roots) for each in groups]
    variants += [[atom for atom in each.atoms if not catalyst.anions[atom]] for each in groups]
    return [atoms for atoms in variants if atoms and catalyst.formula(atoms) == formula]


def _without_solvent(atoms: Atoms) -> tuple[Catalyst | None, Ints]:
    """Return what is not solvent, if anything, and its atoms' indices."""
    contacts = find_bonds(atoms, TOUCHING)
    dry = np.flatnonzero(~find_solvent(atoms, contacts))
    if len(dry) == len(atoms):
        return Catalyst(atoms, contacts), dry
    if not len(dry):
        return None, dry
    return Catalyst(atoms[dry], find_bonds(atoms[dry], TOUCHING)), dry


def _is_gas(catalyst: Catalyst) -> bool:
    """Whether it is a molecule and no catalyst, like NaCl, Ni(CO)4 or ferrocene."""
    if not catalyst.is_complex:
        return False
    if not catalyst.metal.any():
        return True
    formulas = {each.formula for each in catalyst.groups}
    sizes = [(catalyst.numbers[each.atoms] > 1).sum() for each in catalyst.groups]
    has_macrocycle = max(sizes, default=0) >= SMALLEST_FLAKE
    if is_transition_metal(catalyst.atoms).any():
        return len(formulas) <= 1 and not has_macrocycle
    return len(formulas) <= 1 or not has_macrocycle


def _with(catalyst: Catalyst, role: Role) -> list[Group]:
    return [group for group in catalyst.groups if group.role is role]


def _chosen(catalyst: Catalyst, is_wet: bool) -> list[Group]:
    """Return the groups that are the adsorbate."""
    if unclear := _with(catalyst, Role.UNCLEAR):
        raise _unclear(f"some atoms of {_listed(unclear)} may be the surface's")
    sure, either = _with(catalyst, Role.ADSORBATE), _with(catalyst, Role.EITHER)
    if catalyst.is_complex:
        _check_ligands(catalyst, sure + either)
    if len(sure + either) > 1:
        either = [each for each in either if not _is_spectator(catalyst, each)]
    if len(sure) == 2 and catalyst.plane is not None and catalyst.network.any():
        sure = _without_axial_base(catalyst, sure)
    if not sure + either:
        found = "water" if is_wet else "a metal, a lattice atom or a ligand"
        raise _unclear(f"all that is on the surface may belong to it, being {found}")
    _check_surplus(catalyst)
    if not either:
        return sure
    if not sure and len(either) == 1 and _stands_alone(catalyst, either[0], is_wet):
        return either
    if not is_wet and _is_dissociated(catalyst, sure + either):
        return sure + either
    raise _unclear(f"{_listed(either)} may be surface or adsorbate")


def _adlayer(catalyst: Catalyst, groups: list[Group]) -> list[Group]:
    """Return the many groups of one kind among which the adsorbate stands, like O around an OH.

    Two groups, or several that all differ, are a step's co-adsorbed state, and groups that are all
    alike are a coverage; those have no adlayer. Hydrogen atoms may be what a molecule has lost.
    """
    counts = Counter(each.formula for each in groups)
    (formula, count), *others = counts.most_common()
    if count == 1 or not others:
        return []
    alike = [each for each in groups if each.formula == formula]
    rest = [each for each in groups if each not in alike]
    reacting = _half_bonded(catalyst, alike, rest)
    if len(reacting) == count:  # as when an H passes from one O to another
        return []
    is_plain = count >= MANY and formula != "H" and others[0][1] < MANY
    if reacting or not is_plain or _adlayer(catalyst, rest):
        raise _unclear(f"some of {_listed(groups)} may be spectators")
    return alike


def _half_bonded(catalyst: Catalyst, groups: list[Group], partners: list[Group]) -> list[Group]:
    """Return the groups that are as near to a partner as at a saddle, but for hydrogen bonds."""
    contacts, numbers = catalyst.contacts, catalyst.numbers
    is_bound_hydrogen = np.zeros(len(numbers), dtype=bool)
    for each in groups + partners:
        is_bound_hydrogen[each.atoms] = (numbers[each.atoms] == 1) & (len(each.atoms) > 1)
    reach = np.where(is_bound_hydrogen[contacts.ends].any(axis=1), HYDROGEN_BOND, HALF_BOND)
    near = contacts.select(slack(catalyst.atoms, contacts) < reach)
    reached = catalyst.neighbours([atom for each in partners for atom in each.atoms], near)
    return [each for each in groups if np.isin(each.atoms, reached).any()]


def _is_spectator(catalyst: Catalyst, group: Group) -> bool:
    """Whether a group that may be either is, beside another, the surface's.

    That is one which is held fixed, or a halide on a single metal atom: an axial ligand.
    """
    is_single_site = catalyst.is_complex or catalyst.network.any()
    is_halide = len(group.atoms) == 1 and catalyst.numbers[group.atoms[0]] in HALOGENS
    is_ligand = is_single_site and is_halide and not group.roots
    return is_ligand or bool(is_fixed(catalyst.atoms)[group.atoms].all())


def _without_axial_base(catalyst: Catalyst, pair: list[Group]) -> list[Group]:
    """Drop a ring such as pyridine that holds the metal from behind a small molecule."""
    small, large = sorted(pair, key=lambda group: len(group.atoms))
    numbers = catalyst.numbers[large.atoms]
    is_base = (numbers > 1).sum() >= SMALLEST_LIGAND and 7 in numbers
    is_behind = catalyst.heights[small.atoms].mean() * catalyst.heights[large.atoms].mean() < 0
    is_small = (catalyst.numbers[small.atoms] > 1).sum() <= MANY
    return [small] if is_base and is_behind and is_small else pair


def _check_ligands(catalyst: Catalyst, small: list[Group]) -> None:
    """Refuse a complex in which more than one ligand could be the one that reacts."""
    ligands = {each.formula for each in _with(catalyst, Role.SURFACE)}
    rivals = [each for each in small if not _is_spectator(catalyst, each)]
    is_ancillary = len(ligands) > 1 and {each.formula for each in rivals} <= {"CO", "H"}
    if not ligands or len(rivals) != 1 or is_ancillary:
        raise _unclear(
            f"any ligand of this complex may be it (for a gas, give {setting('adsorbate', 'all')})"
        )


def _check_surplus(catalyst: Catalyst) -> None:
    """Refuse a lattice with one atom too many, unless a molecule accounts for that."""
    for number in catalyst.surplus:
        claimed = [atom for group in _with(catalyst, Role.ADSORBATE) for atom in group.atoms]
        is_claimed = (catalyst.anions[claimed] & (catalyst.numbers[claimed] == number)).any()
        if not is_claimed and (catalyst.dimensions == 2 or catalyst.is_zeolite):
            element = Atoms([number]).symbols
            raise _unclear(f"the lattice has one {element} too many, which may be adsorbate")


def _stands_alone(catalyst: Catalyst, group: Group, is_wet: bool) -> bool:
    """Whether the only candidate cannot be a termination that has gained or lost a proton."""
    own = _with(catalyst, Role.SURFACE)
    if group.formula == "H":
        acidic = [each for each in own if each.formula in ("H", "HO")]
        on_carbon = all((catalyst.numbers[each.roots] == 6).any() for each in acidic)
        return on_carbon and not (is_wet and group.roots)
    if group.roots or group.formula not in ("O", "HO"):
        return True
    terminal = (each for each in own if each.formula in ("O", "HO") and not each.roots)
    return all(catalyst.is_on_silica(each.atoms) for each in terminal)


def _is_dissociated(catalyst: Catalyst, groups: list[Group]) -> bool:
    """Whether these are a radical and the proton that it gave to a bare lattice, like OH + H."""
    if len(groups) != 2 or _with(catalyst, Role.SURFACE) or catalyst.plane is None:
        return False
    proton, rest = sorted(groups, key=lambda group: len(group.atoms))
    numbers = catalyst.numbers[rest.atoms]
    is_radical = numbers.sum() % 2 == 1 and 1 in numbers and len(numbers) > 1
    return proton.formula == "H" and bool(catalyst.anions[proton.roots].any()) and is_radical


def _is_bound(catalyst: Catalyst, group: Group) -> bool:
    return len(catalyst.neighbours(group.atoms, catalyst.contacts)) > 0


def _check_guests(catalyst: Catalyst, chosen: list[int]) -> None:
    """Refuse the ligands of a metal ion that has left the wall of its pore, as in Cu(NH3)2."""
    for host in catalyst.neighbours(chosen):
        if catalyst.metal[host] and np.isin(catalyst.neighbours([host]), chosen).all():
            raise _unclear(f"the {catalyst.atoms[host].symbol} may be surface or adsorbate")


def _check_place(catalyst: Catalyst, groups: list[Group], chosen: list[int]) -> None:
    """Refuse groups on a slab that are fixed, inside it or on both sides, or that hold a metal."""
    heights, is_metallic = catalyst.heights, catalyst.is_metallic
    surface = np.ones(len(heights), dtype=bool)
    surface[chosen] = False
    if not is_metallic:  # where a tall cluster would move the middle of the metal
        heights = heights - np.median(heights[catalyst.anions | catalyst.network])
    sides = np.array([heights[group.atoms].mean() for group in groups])
    if sides.min() < -SAME_LAYER and sides.max() > SAME_LAYER:
        raise _unclear("there are atoms on both sides of the slab")
    upwards = heights * np.sign(sides.sum())
    buried = _is_buried(catalyst, upwards)[chosen]
    if is_metallic:
        is_inside = buried.any() != buried.all() or upwards[chosen].min() < catalyst.outside
    else:
        is_inside = buried.all() and all(
            each.role is Role.EITHER and not each.roots for each in groups
        )
    if is_inside:
        raise _unclear(f"some of {_listed(groups)} is below the surface")
    if is_fixed(catalyst.atoms)[chosen].any():
        raise _unclear(f"some of {_listed(groups)} is fixed")
    hosts = catalyst.neighbours(chosen)
    for number in set(catalyst.numbers[hosts].tolist()).intersection(IN_MOLECULES):
        alike = catalyst.numbers == number
        others = upwards[surface & ~alike]
        if len(others) > alike.sum() and upwards[alike].min() > np.percentile(others, 90) + 1:
            raise _unclear(f"the {Atoms([number]).symbols} on top may be slab or adsorbate")


def _is_buried(catalyst: Catalyst, heights: Floats) -> Mask:
    """Return a mask of the atoms with a metal atom straight above them, or three aslant."""
    lower, upper = catalyst.bonds.both_ways
    steepness = (heights[upper] - heights[lower]) / np.tile(catalyst.bonds.distances, 2)
    cover = catalyst.metal[upper] * (2 * (steepness > 0.95) + (steepness > 0.25))
    return np.bincount(lower, cover, len(heights)) >= MANY


def _adatoms(catalyst: Catalyst) -> list[int]:
    """Return the foreign metal atoms that stand on one side of a slab, and do not cover it."""
    if catalyst.plane is None or catalyst.network.any() or not catalyst.metal.any():
        raise _unclear("all its atoms may belong to the catalyst")
    atoms, found = catalyst.atoms, _standing_on_top(catalyst)
    if len(found) > 1:
        raise _unclear("there are atoms on both sides of the slab")
    if not found:
        raise _unclear("every element is also found inside the slab or on both of its sides")
    if is_fixed(atoms)[found[0]].any():
        raise _unclear(f"the {atoms.symbols[found[0]].formula:hill} on top is fixed")
    if found[0].sum() >= MANY and not catalyst.is_metallic:
        raise _unclear(f"the {atoms.symbols[found[0]].formula:hill} on top may be the catalyst")
    _check_surplus(catalyst)
    return np.flatnonzero(found[0]).tolist()


def _standing_on_top(catalyst: Catalyst) -> list[Mask]:
    """Return a mask of the foreign metal adatoms for each side of a slab that has some."""
    atoms, numbers, found = catalyst.atoms, catalyst.numbers, []
    for heights in (catalyst.heights, -catalyst.heights):
        foreign = catalyst.metal & ~np.isin(numbers, numbers[heights < catalyst.outside])
        for number in np.unique(numbers[foreign]):
            if is_extended(atoms[numbers == number], TOUCHING):
                foreign[numbers == number] = False
        top = heights[catalyst.metal & ~foreign].max(initial=-np.inf)
        if (adatoms := foreign & (heights > top + ADATOM_HEIGHT)).any():
            found.append(adatoms)
    return found


def _check_oxide_cluster(catalyst: Catalyst, groups: list[Group]) -> None:
    """Refuse several groups on a metal if some may form an oxide with its adatoms, like ZrO2."""
    oxygens = [atom for each in groups if each.formula in ("O", "HO") for atom in each.atoms]
    if len(groups) < 2 or not oxygens:
        return
    for adatoms in _standing_on_top(catalyst):
        if adatoms[catalyst.neighbours(oxygens)].any():
            cluster = catalyst.atoms.symbols[adatoms].formula
            raise _unclear(f"the O on the {cluster:hill} may be surface or adsorbate")


def _listed(groups: list[Group]) -> str:
    names = ["OH" if each.formula == "HO" else each.formula for each in groups[:MOST_LISTED]]
    return "the " + ", ".join(names) + (" and others" if len(groups) > MOST_LISTED else "")


def _unclear(reason: str) -> AdsorbateError:
    return AdsorbateError(
        f"cannot tell which atoms are the adsorbate: {reason}; give the clean surface as "
        f"{setting('slab', 'FILE')}, or name the atoms, counting from 0, like "
        f"{setting('adsorbate', '36-40')}"
    )
