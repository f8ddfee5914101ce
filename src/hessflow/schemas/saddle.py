"""A transition-state search and where it ended."""

from enum import StrEnum
from typing import Literal, NamedTuple

from ase import Atoms
from pydantic import Field

from hessflow.arrays import Floats
from hessflow.schemas.document import id_of, taken_from
from hessflow.schemas.fields import FloatArray, FloatList, Record
from hessflow.schemas.geometry import Geometry
from hessflow.schemas.method import Method
from hessflow.schemas.vibration import VibrationDocument, VibrationSummary

BAND_FMAX = 0.05  # eV/Å, the paper's criterion for a NEB

Bond = tuple[int, int]
Preset = Literal["guided", "paper"]


class SearchSettings(Record):
    """How a saddle is searched for."""

    preset: Preset
    fmax: float = Field(gt=0, le=0.1, description="eV/Å")
    max_steps: int = Field(ge=1, description="Of Sella, over all attempts")
    images: int = Field(ge=3, le=100, description="Of a band made from end points, with them")
    freeze_slab: bool = Field(description="Whether only the adsorbate may move")


class EndPoints(StrEnum):
    """Where the two descents from a first-order saddle ended."""

    DIFFERENT = "different"  # in two minima, and none were asked for
    GIVEN = "given"
    GIVEN_BONDS = "given_bonds"  # in the intended molecules, at any site and in any conformation
    OTHER = "other"
    SAME = "same"  # or not in minima at all
    DESORBED = "desorbed"  # one of them with an atom or a radical off the surface


VERIFIED = EndPoints.DIFFERENT, EndPoints.GIVEN, EndPoints.GIVEN_BONDS


class Verdict(Record):
    """What the checks at the end of a search found."""

    converged: bool
    max_force: float = Field(description="On the moving atoms, eV/Å")
    saddle_order: int = Field(description="Real imaginary modes of all the moving atoms")
    end_points: EndPoints | None = Field(description="None if there was no saddle to descend from")

    @property
    def verified(self) -> bool:
        return self.end_points in VERIFIED


class Frames(Record):
    """Geometries of the moving atoms, with their energies."""

    positions: FloatArray = Field(description="(frame, moving atom, 3), Å")
    energies_ev: FloatArray = Field(description="(frame,)")

    @property
    def ends(self) -> "Frames":
        """The first frame and the last."""
        return Frames(positions=self.positions[[0, -1]], energies_ev=self.energies_ev[[0, -1]])


class Band(Frames):
    """A nudged elastic band. Its first and last frames are the given end points, relaxed."""

    max_force: float = Field(description="The largest climbing-image NEB force, eV/Å")
    steps: int = Field(description="0 if the images are the user's")

    @property
    def converged(self) -> bool:
        return self.max_force < BAND_FMAX

    @property
    def top(self) -> int:
        """The index of the highest image between the ends."""
        return 1 + int(self.energies_ev[1:-1].argmax())


class Search(Record):
    """The course of a search."""

    settings: SearchSettings
    start: Literal["guess", "band", "end_points", "names"]
    moving_indices: list[int]
    attempts: int
    steps: int = Field(description="Of Sella, over all attempts")
    verdict: Verdict
    trajectory: Frames = Field(description="Sella's steps in the attempt that gave this result")
    minima: Frames | None = Field(description="Where the descents ended: initial side, final side")
    broken_bonds: list[Bond] = Field(description="From the first of those minima to the second")
    formed_bonds: list[Bond]
    band: Band | None
    initial_energy_ev: float | None = Field(
        default=None, description="Of a minimum that was given with its bonds, relaxed"
    )
    is_entrance: bool = Field(
        default=False,
        description="Whether a gas meets it on its way down, still whole. Its minimum on the "
        "surface is then the step's pieces, even if a lower barrier lies before them",
    )


class DFTPoint(Record):
    """What DFT gives at one geometry."""

    energy_ev: float
    max_force: float = Field(description="On the atoms that are not fixed, eV/Å")


class DFTCheck(Record):
    """DFT single points on a search's result and on its band's highest image."""

    method: Method
    of: str = Field(description="The id of the same search without this check")
    saddle: DFTPoint
    band_top: DFTPoint | None


def second_search_id(id: str) -> str:
    """Return the id of a search that is made again because the first ejected a fragment."""
    return id_of([id, "on the surface"])


class LatentPaths(NamedTuple):
    """A ``model``'s name, and its ``vectors`` (frame, channel) along each of a search's paths."""

    model: str
    vectors: dict[str, Floats]


class SaddleSummary(VibrationSummary):
    """What tables and queries see of a search, besides its Hessian."""

    converged: bool = taken_from("search.verdict.converged", "Whether the forces fell below fmax")
    saddle_order: int = taken_from("search.verdict.saddle_order", "Real imaginary modes")
    end_points: str | None = taken_from("search.verdict.end_points", "Where the descents ended")
    verified: bool = Field(description="Whether it is a saddle between the intended minima")
    barrier_forward_ev: float | None = taken_from("_forward_barrier", "Without ZPE, eV")
    barrier_reverse_ev: float | None = taken_from("_reverse_barrier", "Without ZPE, eV")
    minima_energies_ev: FloatList | None = taken_from("search.minima.energies_ev", "Both, eV")
    broken_bonds: list[list[int]] = taken_from("search.broken_bonds", "Pairs of atoms, from 0")
    formed_bonds: list[list[int]] = taken_from("search.formed_bonds", "Pairs of atoms, from 0")
    start: str = taken_from("search.start", "guess, band, end_points or names")
    preset: str = taken_from("search.settings.preset", "guided or paper")
    attempts: int = taken_from("search.attempts", "Starts of Sella")
    steps: int = taken_from("search.steps", "Of Sella, over all attempts")
    band_converged: bool | None = taken_from("search.band.converged", "None without a band")
    band_energies_ev: FloatList | None = taken_from("search.band.energies_ev", "By image, eV")
    dft_method: str | None = taken_from("dft.method.name", "None without a DFT check")
    dft_energy_ev: float | None = taken_from("dft.saddle.energy_ev", "At the saddle, eV")
    dft_max_force_ev_per_a: float | None = taken_from("dft.saddle.max_force", "There, eV/Å")


class SaddleDocument(VibrationDocument):
    """A transition state's Hessian, with the search that found it.

    Attributes
    ----------
    search
        The settings, the verdict and the path of the search.
    dft
        DFT's check of the saddle, if it was asked for.
    """

    TYPE = "saddle"
    SUMMARY = SaddleSummary

    search: Search
    dft: DFTCheck | None = None

    @property
    def verified(self) -> bool:
        """Whether it converged, has one imaginary mode, and joins the intended minima."""
        return self.search.verdict.verified

    @property
    def held_atoms(self) -> int:
        return self._count_held(self.search.settings.freeze_slab)

    @property
    def barriers_ev(self) -> tuple[float, float] | None:
        """The forward and the reverse barrier in eV, without Gibbs corrections.

        They count from the given end points, or else from the minima that the descents reached.
        Forward is from a given minimum instead, if that is lower.
        """
        if (path := self.search.band or self.search.minima) is None:
            return None
        top, (initial, final) = self.search.trajectory.energies_ev[-1], path.ends.energies_ev
        if self.search.initial_energy_ev is not None:
            initial = min(initial, self.search.initial_energy_ev)
        return float(top - initial), float(top - final)

    @property
    def _forward_barrier(self) -> float | None:
        return self.barriers_ev[0] if self.barriers_ev else None

    @property
    def _reverse_barrier(self) -> float | None:
        return self.barriers_ev[1] if self.barriers_ev else None

    @property
    def band_top(self) -> Geometry:
        """The band's highest image; without a band, the result's own geometry."""
        band = self.search.band
        return Geometry.from_atoms(self._at(band.positions[band.top])) if band else self.geometry

    @property
    def paths(self) -> dict[str, Frames]:
        """Those that it has of the search's ``trajectory``, ``band`` and ``minima``, by name."""
        search = self.search
        parts = {"trajectory": search.trajectory, "band": search.band, "minima": search.minima}
        return {name: frames for name, frames in parts.items() if frames}

    def structures(self, frames: Frames) -> list[Atoms]:
        """Return the search's ``trajectory``, ``minima`` or ``band`` as whole structures."""
        return [self._at(positions) for positions in frames.positions]

    def _at(self, positions: Floats) -> Atoms:
        atoms = self.geometry.to_atoms()
        atoms.positions[self.search.moving_indices] = positions
        return atoms
