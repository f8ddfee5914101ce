"""The energy and forces of one geometry."""

from pydantic import Field

from hessflow.schemas.document import Document
from hessflow.schemas.fields import FloatArray
from hessflow.schemas.guidance import Guidance
from hessflow.structures.indices import is_fixed

CHECKS = "checks"  # the label that names the ML result which a single point belongs to


class SinglePointDocument(Document):
    """The energy and forces of a geometry, such as a clean slab or a check of an ML result.

    Attributes
    ----------
    energy_ev
        The total energy.
    forces
        On all atoms, in eV/Å.
    """

    TYPE = "single_point"

    energy_ev: float
    forces: FloatArray = Field(description="(atom, 3), on all atoms, eV/Å")
    guidance: Guidance | None = Field(default=None, description="If a potential guided DFT")

    @property
    def max_force(self) -> float:
        """The largest force on an atom that is not fixed, in eV/Å."""
        free = self.forces[~is_fixed(self.geometry.to_atoms())]
        return float((free**2).sum(axis=1).max(initial=0) ** 0.5)
