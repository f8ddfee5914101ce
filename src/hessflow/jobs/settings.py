"""The settings that Makers with the same fields share, whatever gives their forces."""

from hessflow.schemas.vibration import RelaxSettings, VibrationSettings


class RelaxesSlabs:
    """A Maker that relaxes a clean slab."""

    fmax: float
    max_steps: int

    def settings(self) -> RelaxSettings:
        """The Maker's fields, checked, as the result records them."""
        return RelaxSettings.checked(fmax=self.fmax, max_steps=self.max_steps, freeze_slab=False)


class TakesHessians:
    """A Maker that takes a Hessian, after an optional relaxation."""

    relax: bool
    step: float
    fmax: float
    max_steps: int
    freeze_slab: bool

    def settings(self) -> VibrationSettings:
        """The Maker's fields, checked, as the result records them."""
        relax = RelaxSettings.checked(
            fmax=self.fmax, max_steps=self.max_steps, freeze_slab=self.freeze_slab
        )
        return VibrationSettings.checked(step=self.step, relax=relax if self.relax else None)
