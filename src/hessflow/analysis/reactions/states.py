"""Whether a result is the state that a step calls it: at rest, on this slab and at this site."""

from collections.abc import Collection, Iterable

from hessflow.analysis.reactions.surfaces import Surface
from hessflow.analysis.reactions.transition_states import has_descents
from hessflow.analysis.slabs import optimisation_of, slab_under
from hessflow.methods.verdicts import LARGE_FORCE
from hessflow.readers.reactions import Species
from hessflow.schemas.document import Document
from hessflow.schemas.flags import Flag
from hessflow.schemas.labels import values_by_name
from hessflow.schemas.vibration import VibrationDocument
from hessflow.structures.slab import Slab

CONTINUES = "continues"  # the label that names the result which `--compute` took further

SLAB_NOT_AT_REST = frozenset({Flag.STRAINED_SLAB, Flag.UNCHECKED_SLAB})
NOT_AT_REST = SLAB_NOT_AT_REST | {Flag.LARGE_FORCE, Flag.UNCONVERGED}
WRONG_CURVATURE = frozenset({Flag.IMAGINARY_MODE, Flag.NO_REACTION_MODE, Flag.EXTRA_IMAGINARY_MODE})


def state_flags(
    document: VibrationDocument, species: Species, surface: Surface, clean: Slab | None
) -> list[Flag]:
    """Its own flags, and those that it earns as this species beside the ``clean`` slab."""
    if not species.has_slab:
        return document.flags
    flags = [*document.flags, *document.site_flags(map("=".join, species.selectors))]
    if clean and not clean.matches(slab_under(document)):
        flags.append(Flag.RECONSTRUCTED)
    if _may_be_strained(document) and not surface.is_rigid_beside(clean):
        flags.append(Flag.UNCHECKED_SLAB)
    return list(dict.fromkeys(flags))


def can_come_to_rest(flags: Collection[Flag]) -> bool:
    """Whether optimising may clear them all. Away from rest, imaginary modes prove nothing."""
    return not NOT_AT_REST.isdisjoint(flags) and set(flags) <= NOT_AT_REST | WRONG_CURVATURE


def continued_ids(documents: Iterable[Document]) -> set[str]:
    """The short ids of the results that these took further."""
    return {id for each in documents for id in values_by_name(each.label_pairs).get(CONTINUES, ())}


def without_superseded(saddles: list[VibrationDocument]) -> list[VibrationDocument]:
    """Once descents have shown a saddle's ends, the guess from its reaction mode is void."""
    known = continued_ids(each for each in saddles if has_descents(each))
    return [each for each in saddles if each.short_id not in known or has_descents(each)]


def _may_be_strained(document: VibrationDocument) -> bool:
    """A potential is often given another method's geometry; a DFT frequency run has its own."""
    optimised = optimisation_of(document)
    is_at_rest = optimised is not None and optimised.fmax <= LARGE_FORCE
    return document.slab_force is None and not is_at_rest and not document.method.is_dft
