"""Adsorbates on a compound whose lowest states are not on one and the same site.

A mechanism on an oxide is read as passing over one metal atom. But the lowest O* may be a peroxide
with a lattice O, and the lowest OOH* may lie across two metal atoms. Either changes an
overpotential by tenths of a volt.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ase import Atoms

from hessflow.analysis.reactions.candidates import Candidate
from hessflow.analysis.reactions.energies import SurfaceEnergies
from hessflow.analysis.reactions.sites import ANY
from hessflow.readers.reactions.steps import LATTICE, Phase, Species
from hessflow.schemas.vibration import VibrationDocument
from hessflow.structures.bonds import is_metal
from hessflow.structures.site_names import bondings_in


class UnusualHold(NamedTuple):
    """A ``species``, a sentence on ``how`` it is held, and a ``usual_site`` to ask for instead."""

    species: Species
    how: str
    usual_site: str


def unusual_holds(energies: SurfaceEnergies) -> Iterator[UnusualHold]:
    """Yield the adsorbates whose site was left open, and is not the others' site on the cations."""
    used = {
        species: choice.used[0]
        for species, choice in energies.choices.items()
        if species.phase is Phase.ADSORBED and species.site != LATTICE
        if _belongs_on_a_cation(choice.used[0])
    }
    counts = Counter(_site(each) for each in used.values() if not _oddity(each))
    common = max(counts, key=lambda site: (counts[site], site.startswith("top")), default=None)
    for species, state in used.items():
        is_open = set(species.selectors) <= {("site", "top")}  # which a lattice O has too
        is_named = not is_open or energies.resolver.kinds.definitions[species.site] != ANY
        if is_named or _site(state) == common:
            continue
        oddity = _oddity(state) or "is on another site than the other adsorbates"
        how, site = f"{species} {oddity} ({_site(state)})", common or "top"
        choice = energies.choices[species]
        usable = (c for c, out in zip(choice.candidates, choice.refused, strict=True) if not out)
        plain = (each for each in usable if _belongs_on_a_cation(each) and not _oddity(each))
        if others := [each for each in plain if common in (None, _site(each))]:
            other = min(others, key=lambda each: each.energy)
            site = _site(other)
            how += f"; its energy on {site} differs by {other.energy - state.energy:+.2f} eV"
        yield UnusualHold(species, f"{how}.", site)


def _site(candidate: Candidate) -> str:
    return getattr(candidate.document, "site", None) or ""


def _anions(document: VibrationDocument) -> set[str]:
    return {each for each in document.surface_elements if not is_metal(Atoms(each))[0]}


def _belongs_on_a_cation(candidate: Candidate) -> bool:
    """Whether it is one molecule that is bound to a compound. H is at home on the anion."""
    document = candidate.document
    if not isinstance(document, VibrationDocument) or document.site in (None, "physisorbed"):
        return False
    is_compound = 0 < len(_anions(document)) < len(document.surface_elements)
    return is_compound and document.species != "H" and "+" not in document.species


def _oddity(candidate: Candidate) -> str:
    """Say how a result differs from one atom on cations; "" if it does not."""
    assert isinstance(candidate.document, VibrationDocument)
    bondings = bondings_in(_site(candidate))
    neighbours = {element for each in bondings for element in each.elements}
    if bonded := _anions(candidate.document) & neighbours:
        return f"is bonded to the lattice's {' and '.join(sorted(bonded))}"
    return f"binds by {len(bondings)} atoms" if len(bondings) > 1 else ""
