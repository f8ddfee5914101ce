"""Adsorbates by their bond graph, named by condensed formulas such as COOH, HCOO and CH2O.

A name is read left to right. H belongs to the atom before it, or at the start to the one after.
Any other atom joins the last C, N or S that has a bond to spare, or else the atom before it.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby

import networkx
import numpy as np
from ase import Atoms
from ase.formula import Formula

from hessflow.errors import SettingsError
from hessflow.structures.bonds import find_bonds

VALENCE = {"C": 4, "N": 3, "S": 4}
MOST_BONDS = {"H": 1, "O": 2, "C": 4, "N": 4}
CUSTOMARY = (
    "C2 CCH CCH2 CCH3 CO2 CO3 H2O H2S HCN HCOO HCOOH HCl HNO HOOH N2 N2O NNH NO2 NO3 O2 O3 OOH SO2"
)
LARGEST_NAMED = 12  # atoms other than H
TOKEN = re.compile(r"([A-Z][a-z]?|\(|\))(\d*)")


def species_of(molecule: Atoms) -> str:
    """The name of its bond graph; separate pieces are joined by +. Bonds to a slab play no part."""
    bonds = find_bonds(molecule)
    bonds = bonds.select(np.argsort(bonds.distances))
    edges, taken = [], set[int]()
    for pair in zip(bonds.first.tolist(), bonds.second.tolist(), strict=True):
        hydrogens = {atom for atom in pair if molecule.numbers[atom] == 1}
        if pair[0] != pair[1] and not hydrogens & taken:  # an H keeps only its shortest bond
            edges.append(pair)
            taken |= hydrogens
    return _name_of(tuple(molecule.symbols), frozenset(edges))


@lru_cache(maxsize=4096)
def species_named(name: str) -> str | None:
    """The name that `species_of` gives to this molecule, however it is spelt (OCH3, H3CO*, CH3O).

    None for a formula that does not tell its bonds, like C2H4.
    """
    pieces = [piece.strip() for piece in name.replace("*", "").split("+")]
    names = []
    for piece in pieces:
        if "#" in piece:
            names.append(piece)
        elif (graph := _read(piece)) is None:
            return None
        else:
            names.append(_name(graph))
    return "+".join(sorted(names))


def formula_named(name: str) -> str:
    """In Hill order."""
    pieces = re.sub(r"#\w+|[*\s]", "", name).split("+")
    return sum(map(_formula, pieces), Formula()).format("hill")


def _formula(text: str) -> Formula:
    try:
        if any((formula := Formula(text, strict=True)).count().values()):
            return formula
    except (ValueError, IndexError):
        pass
    raise SettingsError(f"{text!r} is not a chemical formula; write it like CH3O, with capitals")


@lru_cache(maxsize=4096)
def _name_of(symbols: tuple[str, ...], edges: frozenset[tuple[int, int]]) -> str:
    graph = networkx.Graph(list(edges))
    graph.add_nodes_from((atom, {"symbol": symbol}) for atom, symbol in enumerate(symbols))
    pieces = networkx.connected_components(graph)
    return "+".join(sorted(_name(graph.subgraph(piece).copy()) for piece in pieces))


def _name(graph: networkx.Graph) -> str:
    symbols = dict(graph.nodes(data="symbol"))
    formula = Formula.from_list(list(symbols.values())).format("hill")
    heavy = [atom for atom, symbol in symbols.items() if symbol != "H"]
    if not heavy:
        return formula
    if (hashed := _hash(graph)) in _customary():
        return _customary()[hashed]
    if len(heavy) <= LARGEST_NAMED and networkx.is_tree(graph):
        spellings = {_spelt(graph, root, None) for root in heavy}
        # Chemists avoid brackets, start from C or N, and put the end with more H first.
        order = sorted(spellings, reverse=True)
        for text in sorted(order, key=lambda s: (s.count("("), s[0] != "C", s[0] != "N", _head(s))):
            if (read := _read(text)) and _hash(read) == hashed:
                return text
    return f"{formula}#{hashed[:6]}"


@cache
def _customary() -> dict[str, str]:
    return {_hash(_read(name)): name for name in CUSTOMARY.split()}


def _head(text: str) -> tuple[bool, int]:
    """Whether the first atom carries an O, and minus its number of H."""
    first = re.match(r"[A-Z][a-z]?(H(\d*))?(O?)", text)
    assert first is not None
    return bool(first[3]), -int(first[2] or bool(first[1]))


def _spelt(graph: networkx.Graph, atom: int, parent: int | None) -> str:
    others = [other for other in graph[atom] if other != parent]
    branches = [_spelt(graph, n, atom) for n in others if graph.nodes[n]["symbol"] != "H"]
    hydrogens = len(others) - len(branches)
    text = graph.nodes[atom]["symbol"] + "H" * bool(hydrogens) + str(hydrogens) * (hydrogens > 1)
    *sides, last = sorted(branches, key=lambda s: (s[0] in VALENCE, len(s), s)) or [""]
    for side, repeats in groupby(sides):
        count = len(list(repeats))
        is_plain = re.fullmatch(r"(?![CNS](?![a-z]))[A-Z][a-z]?(H\d*)?", side)
        text += side * count if is_plain else f"({side}){count if count > 1 else ''}"
    return text + last


def _read(text: str) -> networkx.Graph | None:
    count = _formula(text).count()
    hides_bonds = "H" in count and re.search(r"[A-Za-z](?<!H)\d", text)
    if hides_bonds or sum(count.values()) > 10 * LARGEST_NAMED:
        return None
    graph, anchors = networkx.Graph(), list[int | None]()
    backbone: int | None = None
    previous: int | None = None
    for symbol in _expanded(re.sub(r"^(H\d*)([A-Z][a-z]?)(?!\d)", r"\2\1", text)):
        if symbol in "()":
            if symbol == "(":
                anchors.append(backbone)
            else:
                backbone = previous = anchors.pop()
            continue
        atom = len(graph)
        graph.add_node(atom, symbol=symbol)
        has_room = (
            backbone is not None
            and graph.degree[backbone] < VALENCE[graph.nodes[backbone]["symbol"]]
        )
        partner = backbone if symbol != "H" and has_room else previous
        if partner is not None:
            graph.add_edge(atom, partner)
        if symbol != "H" or previous is None:
            previous = atom
        backbone = atom if symbol in VALENCE else backbone
    symbols = graph.nodes(data="symbol")
    return graph if all(graph.degree[n] <= MOST_BONDS.get(s, 6) for n, s in symbols) else None


def _expanded(text: str) -> Iterator[str]:
    text = re.sub(r"(\([^()]*\))(\d+)", lambda group: group[1] * int(group[2]), text)
    for symbol, count in TOKEN.findall(text):
        yield from [symbol] * int(count or 1)


def _hash(graph: networkx.Graph) -> str:
    return networkx.weisfeiler_lehman_graph_hash(graph, node_attr="symbol", iterations=8)
