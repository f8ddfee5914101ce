"""Which results stand on a named site or on a kind of site, and which fill a vacancy."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from ase import Atoms
from ase.data import atomic_numbers, chemical_symbols

from hessflow.errors import SettingsError, setting
from hessflow.readers.reactions.steps import (
    LATTICE,
    Phase,
    Species,
    Step,
    kinds_of_site,
    written_in,
)
from hessflow.schemas.document import values_by_name
from hessflow.schemas.vibration import VibrationDocument
from hessflow.structures.site_names import site_key, site_keys
from hessflow.structures.slab import SAME_PLACE, Slab

ANY = "any"
LATTICE_LABEL = f"site={LATTICE}"  # of a result whose vibrating atom belongs to the lattice


def is_on_site(document: VibrationDocument, name: str) -> bool:
    """Whether a result has the label ``site=name``, or has no such label and ended on that site."""
    if labels := values_by_name(document.label_pairs).get("site"):
        return name in labels
    with suppress(SettingsError):  # the name is one of the user's own
        return site_key(name) in site_keys(document.site or "", document.surface_elements)
    return False


class SiteKinds:
    """The kinds of site in some steps, and what each stands for.

    Parameters
    ----------
    steps
        In which ``CO_t`` is CO on a site of kind t.
    definitions
        The user's, by kind. Without one, ``O_fcc`` is on the site that is called fcc.

    Attributes
    ----------
    main
        The kind whose slab is the surface.
    others
        The rest, each of which may have a slab of its own.
    """

    def __init__(self, steps: Sequence[Step], definitions: Mapping[str, str]) -> None:
        self._written = written_in(steps)
        self._species = [each for each in self._written if each.has_slab]
        kinds = sorted(kinds_of_site(self._written), key=lambda kind: (kind == LATTICE, kind != ""))
        self.main, *self.others = kinds or [""]
        # The letter of a model's only kind of site tells nothing.
        open_kinds = ["", LATTICE] + [self.main] * (len(kinds) == len(self.main) == 1)
        defaults = {kind: ANY if kind in open_kinds else kind for kind in [self.main, *self.others]}
        self.definitions = defaults | dict(definitions)

    def on_its_site(
        self, species: Species, documents: list[VibrationDocument]
    ) -> list[VibrationDocument]:
        """Keep the results of an adsorbate that stand on its kind of site."""
        if species.phase is not Phase.ADSORBED or "id" in dict(species.selectors):
            return documents
        if species.site != LATTICE and not species.selectors:
            documents = [each for each in documents if LATTICE_LABEL not in each.label_pairs]
        rivals = [each for each in self._species if each.name == species.name and not each.joins]
        return self._fitting(species, rivals, documents)

    def has_left(self, species: Species, start: VibrationDocument, end: VibrationDocument) -> bool:
        """Whether relaxing an adsorbate's result once more has taken it off the species' site.

        The site's name decides, unless the ``start`` was chosen by its id or its label ``site``.
        """

        def stands_there(document: VibrationDocument) -> bool:
            labels = [pair for pair in document.label_pairs if not pair.startswith("site=")]
            unnamed = document.model_copy(update={"id": "", "label_pairs": labels})
            name = dict(species.selectors).get("site")
            is_named = name is None or is_on_site(unnamed, name)
            return is_named and bool(self.on_its_site(species, [unnamed]))

        if species.site == LATTICE or not stands_there(start):
            return end.left_site
        return not stands_there(end)

    def saddles_on_their_site(
        self, species: Species, documents: list[VibrationDocument]
    ) -> list[VibrationDocument]:
        """Keep the saddles of one kind of site, if the same step is also written on another.

        Raises
        ------
        SettingsError
            If none is known to be there.
        """
        rivals = self._by_molecules.get(_molecules(species), [])
        if species.selectors or len({each.site for each in rivals}) < 2:
            return documents
        if fitting := self._fitting(species, rivals, documents):
            return fitting
        raise SettingsError(
            f"this step is written on several kinds of site, and no saddle is known to be on its "
            f"own; name one, like {species}[id={documents[0].short_id}], or label it"
        )

    @cached_property
    def _by_molecules(self) -> dict[frozenset, list[Species]]:
        groups: dict[frozenset, list[Species]] = {}
        for each in self._species:
            groups.setdefault(_molecules(each), []).append(each)
        return groups

    def how_to_define(self, kind: str) -> str:
        """Say which results count for a kind of site, and how to change that; "" if all do."""
        if (definition := self.definitions[kind]) == ANY:
            return ""
        example = setting("site", {kind or "s": "NAME"})
        return (
            f"only results on the site {definition!r} count for it; name another, such as top, a "
            f"label like facet=211, or {ANY}, with {example}"
        )

    def vacant_element(self) -> str | None:
        """Return the element that a vacancy lacks: as in V_O, or else that of O_lat."""
        named = {each.lacks for each in self._written} - {""}
        atoms = [each.name for each in self._species if each.site == LATTICE]
        atoms = [name for name in atoms if name in atomic_numbers]
        return min(named, default=None) or min(atoms, key=lambda name: name == "H", default=None)

    def is_lattice_atom(self, species: Species) -> bool:
        """Whether it is the atom that the vacancy lacks, as opposed to an adsorbate in it."""
        return species.site == LATTICE and species.name == self.vacant_element()

    def _fitting(
        self, species: Species, rivals: list[Species], documents: list[VibrationDocument]
    ) -> list[VibrationDocument]:
        """A kind that is open to any site leaves out those that a rival's kind names."""
        if (own := self.definitions[species.site]) != ANY:
            return [each for each in documents if _fits(each, own)]
        claimed = {self.definitions[each.site] for each in rivals} - {ANY}
        return [each for each in documents if not any(_fits(each, name) for name in claimed)]


def _fits(document: VibrationDocument, definition: str) -> bool:
    """Whether a result is on one of a list of sites, or has one of the labels or ids in it."""
    for alternative in re.split(r",| or ", definition):
        name, _, value = (part.strip() for part in alternative.rpartition("="))
        if name == "id":
            fits = document.id.startswith(value.lower())
        elif name in ("", "site"):
            fits = is_on_site(document, value)
        else:
            fits = f"{name}={value}" in document.label_pairs
        if fits:
            return True
    return False


def _molecules(transition_state: Species) -> frozenset[frozenset[tuple]]:
    """Return its two sides, whichever sites they are on."""
    sides = (
        Counter(each.name for each, n in side for _ in range(int(n)))
        for side in transition_state.joins
    )
    return frozenset(frozenset(side.items()) for side in sides)


def has_vacancy(slab: Slab, perfect: Slab, element: str | None) -> bool:
    """Whether a slab has the cell of the ``perfect`` one, and one atom of this element less."""
    lacking = Counter(perfect.numbers.tolist()) - Counter(slab.numbers.tolist())
    symbols = [chemical_symbols[number] for number in lacking.elements()]
    is_one_less = len(slab.numbers) + 1 == len(perfect.numbers) and len(symbols) == 1
    is_same_cell = abs(slab.cell - perfect.cell).max() <= SAME_PLACE
    return bool(is_one_less and element in (None, symbols[0]) and is_same_cell)


def filled_slab(document: VibrationDocument) -> Slab:
    """Return the slab of which a result's vibrating atom is a part."""
    atoms: Atoms = document.geometry.to_atoms(constrained=False)
    return Slab.of(atoms, None)


def fills_a_vacancy(document: VibrationDocument, slab: Slab, perfect: Slab | None) -> bool:
    """Whether a result's atom completes the lattice of its ``slab``, unlike an adatom.

    Where the ``perfect`` slab is not known, the atom must be labelled, or restore a symmetry.
    """
    filled = filled_slab(document)
    if perfect:
        return perfect.matches(filled)
    return LATTICE_LABEL in document.label_pairs or (filled.site_area or 0) < (slab.site_area or 0)
