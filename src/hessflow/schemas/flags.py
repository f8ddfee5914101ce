"""Named reasons to doubt a result."""

from collections.abc import Iterable
from enum import StrEnum


class Flag(StrEnum):
    """A reason to doubt a result. It is shown wherever the result's numbers are."""

    IMAGINARY_MODE = "imaginary_mode"
    NO_REACTION_MODE = "no_reaction_mode"
    EXTRA_IMAGINARY_MODE = "extra_imaginary_mode"
    LARGE_FORCE = "large_force"
    ASYMMETRIC_HESSIAN = "asymmetric_hessian"
    UNCONVERGED = "unconverged"
    DESORBED = "desorbed"
    DISSOCIATED = "dissociated"
    BOND_FORMED = "bond_formed"
    GAS_WITH_SLAB_MODEL = "gas_with_slab_model"
    SLAB_VIBRATES = "slab_vibrates"
    PARTIAL_HESSIAN = "partial_hessian"
    GUESSED_STEP = "guessed_step"
    NO_ENERGY = "no_energy"
    TWO_FUNCTIONALS = "two_functionals"
    LOST_SAMPLES = "lost_samples"
    DISTORTED_SLAB = "distorted_slab"
    UNDERSAMPLED = "undersampled"
    BARRIERLESS = "barrierless"
    SAME_END_POINTS = "same_end_points"
    OTHER_END_POINTS = "other_end_points"
    ENTRANCE_BARRIER = "entrance_barrier"
    OTHER_STEP = "other_step"
    STRAINED_SLAB = "strained_slab"
    UNCHECKED_SLAB = "unchecked_slab"
    RECONSTRUCTED = "reconstructed"
    CUT_MOLECULE = "cut_molecule"
    LEFT_SITE = "left_site"
    MIXED_HUBBARD_U = "mixed_hubbard_u"

    @property
    def meaning(self) -> str:
        """One sentence for the user."""
        return MEANINGS[self]


MEANINGS = {
    Flag.IMAGINARY_MODE: "Not a minimum: the energy falls along an imaginary mode.",
    Flag.NO_REACTION_MODE: "Not a transition state: the energy falls along no mode.",
    Flag.EXTRA_IMAGINARY_MODE: "Not a first-order saddle: the energy falls along several modes.",
    Flag.LARGE_FORCE: "Not a stationary point of this method: a force exceeds 0.1 eV/Å.",
    Flag.ASYMMETRIC_HESSIAN: "The forces are noisy, or are not the gradient of an energy.",
    Flag.UNCONVERGED: "The optimisation reached its step limit.",
    Flag.DESORBED: "The adsorbate, or a piece of it, does not touch the surface.",
    Flag.DISSOCIATED: "A bond of the adsorbate broke during the relaxation.",
    Flag.BOND_FORMED: "The adsorbate formed a new bond, other than to metal, as it relaxed.",
    Flag.GAS_WITH_SLAB_MODEL: "This task was trained on slabs alone, with no free molecules.",
    Flag.SLAB_VIBRATES: "Slab atoms vibrate too, so G includes their modes.",
    Flag.PARTIAL_HESSIAN: "Some directions were not displaced, so G lacks their modes.",
    Flag.GUESSED_STEP: "The step, which scales every mode, may be a guess: import the cache again.",
    Flag.NO_ENERGY: "The undisplaced step did not converge: the modes are sound, but E is lost.",
    Flag.TWO_FUNCTIONALS: "VASP ran with both GGA and METAGGA, which can corrupt its energy.",
    Flag.LOST_SAMPLES: "Over 15% of the map desorbed, reacted or did not converge.",
    Flag.DISTORTED_SLAB: "The slab is nearly periodic, but not quite; give the clean slab too.",
    Flag.UNDERSAMPLED: "The map is too coarse for this temperature: its error may exceed 10 meV.",
    Flag.BARRIERLESS: "The energy has no maximum between the end points; this is no saddle.",
    Flag.SAME_END_POINTS: "The descents on both sides did not end in two different minima.",
    Flag.OTHER_END_POINTS: "The saddle joins other minima than the given end points.",
    Flag.ENTRANCE_BARRIER: "The gas rises higher on its way down, so the true barrier is larger.",
    Flag.OTHER_STEP: "The search left the step that it started on, and ended on another's saddle.",
    Flag.STRAINED_SLAB: (
        "A free slab atom feels over 0.1 eV/Å: G is sound, but E is not that of a state at rest."
    ),
    Flag.UNCHECKED_SLAB: "The forces on the slab are not known, so E may include its strain.",
    Flag.RECONSTRUCTED: "A slab atom moved by over 1 Å, so this is another surface.",
    Flag.CUT_MOLECULE: "The vibrating atoms are only part of a molecule.",
    Flag.LEFT_SITE: "The adsorbate moved to another site; its label describes where it started.",
    Flag.MIXED_HUBBARD_U: (
        "This model learnt this metal with +U only beside O or F, so it binds them several eV too "
        "weakly; use a model trained on surfaces."
    ),
}

# These doubt the total energy or a label. Frequencies and Gibbs corrections still count.
HARMLESS_TO_MODES = frozenset(
    {Flag.NO_ENERGY, Flag.STRAINED_SLAB, Flag.UNCHECKED_SLAB, Flag.LEFT_SITE, Flag.MIXED_HUBBARD_U}
)


def with_site_flag(flags: Iterable[str], label_pairs: Iterable[str]) -> list[str]:
    """Return the flags of an adsorbate that left its site: one more if a label names that site."""
    from hessflow.structures.changes import names_a_site

    others = [flag for flag in flags if flag != Flag.LEFT_SITE]
    return [*others, Flag.LEFT_SITE.value] if any(map(names_a_site, label_pairs)) else others
