"""A periodic energy surface through scattered energies and gradients.

The samples and their images are triangulated, and each triangle is a cubic that matches its
corners. That is exact for a harmonic well of any stiffness, and the kink where two conformers cross
spoils only the triangles that it runs through.
"""

import itertools
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from ase import units

from hessflow.arrays import Floats, Ints
from hessflow.structures.surface import PlaneGroup

JITTER = 1e-5  # Å; the same in every cell, so that all cells split a square the same way
NEXT = [1, 2, 0]  # edge k runs from corner k to corner NEXT[k]
QUADRATURE_ORDERS = np.array([4, 8, 16, 32, 64, 128])
NEGLIGIBLE = 20  # kT


class Triangulation:
    """Triangles that tile the plane with the ``lattice``, on ``points`` inside its cell.

    ``corners`` is (triangle, 3, 2), and ``nodes`` (triangle, 3) numbers the point at each.
    """

    def __init__(self, points: Floats, lattice: Floats) -> None:
        from scipy.spatial import Delaunay

        reach = 2 if len(points) < 50 else 1
        cells = np.array(list(itertools.product(range(-reach, reach + 1), repeat=2))) @ lattice
        jitter = np.random.default_rng(0).uniform(-JITTER, JITTER, points.shape)
        self._delaunay = Delaunay((points + jitter + cells[:, None]).reshape(-1, 2))
        self._centres = self._delaunay.points[self._delaunay.simplices].mean(axis=1)
        self._offsets = np.floor(self._centres @ np.linalg.inv(lattice)) @ lattice
        self._kept = ~self._offsets.any(axis=1)  # of a triangle's copies, the one in the cell
        cell, self.nodes = np.divmod(self._delaunay.simplices[self._kept], len(points))
        self.corners: Floats = points[self.nodes] + cells[cell]
        self.areas: Floats = abs(np.linalg.det(self.corners[:, 1:] - self.corners[:, :1])) / 2

    def locate(self, points: Floats) -> tuple[Ints, Floats]:
        """Return the triangle and the barycentric weights of ``points`` inside the cell."""
        from scipy.spatial import KDTree

        copies = self._delaunay.find_simplex(points)
        offsets = self._offsets[copies]
        triangles = KDTree(self._centres[self._kept]).query(self._centres[copies] - offsets)[1]
        corners = self._delaunay.points[self._delaunay.simplices[self._kept][triangles]]
        sides = (corners[:, 1:] - corners[:, :1]).transpose(0, 2, 1)
        along = np.linalg.solve(sides, (points - offsets - corners[:, 0])[..., None])[..., 0]
        return triangles, np.column_stack([1 - along.sum(axis=1), along])


class Occupation(NamedTuple):
    """How an adsorbate populates a map at one temperature.

    Attributes
    ----------
    area
        ∫exp(−V/kT) dA over the cell, in Å².
    energy
        The mean of V, in eV.
    influence
        (triangle,): how much of an error in each triangle's V would pass into F or TS.
    """

    area: float
    energy: float
    influence: Floats


class EnergyMap:
    """An adsorbate's energy V(x, y) over a surface, in eV above its lowest sample.

    Parameters
    ----------
    group
        The surface's symmetry, which repeats the samples.
    points, energies, gradients
        The samples: (point, 2) in Å, (point,) in eV and (point, 2) in eV/Å.
    corrections
        (point,) in eV, such as DFT less the potential. They are interpolated linearly.

    Attributes
    ----------
    corners, owners, operations
        (triangle, 3, ...): each corner's position and sample, and the operation that maps the
        sample there for the edge that starts and the edge that ends at it.
    excess
        (triangle, 3): how much more each edge rises than the mean of its end slopes predicts.
    predicted
        (triangle, 3): the V at each corner if it were a harmonic well, seen from the next corner.
    errors
        (triangle,): an estimate of the mean error of V.
    """

    def __init__(
        self,
        group: PlaneGroup,
        points: Floats,
        energies: Floats,
        gradients: Floats,
        corrections: Floats | None = None,
    ) -> None:
        self.group = group
        images, owners, operations = group.orbits(points)
        self._mesh = Triangulation(images, group.lattice)
        self.corners, nodes = self._mesh.corners, self._mesh.nodes
        self.owners = owners[nodes]
        self.edges = self.corners[:, NEXT] - self.corners
        turned = np.einsum("noij,nj->noi", group.rotations[operations], gradients[owners])[nodes]
        # On a mirror line two conformers cross, and V follows the one that falls faster.
        forward = np.einsum("tkoi,tki->tko", turned, self.edges)
        backward = -np.einsum("tkoi,tki->tko", turned[:, NEXT], self.edges)
        self.operations = np.stack(
            [
                operations[nodes, forward.argmin(axis=2)],
                operations[nodes[:, NEXT], backward.argmin(axis=2)],
            ],
            axis=2,
        )
        self._slopes = forward.min(axis=2), backward.min(axis=2)
        self.values = (energies - energies.min())[self.owners]
        total = energies + (0 if corrections is None else corrections)
        self._corrections = (total - total.min())[self.owners] - self.values
        self._bow = (self._slopes[0] + self._slopes[1]) / 2
        rise = self.values[:, NEXT] - self.values
        self.excess = rise - (self._slopes[0] - self._slopes[1]) / 2
        self.predicted = self.values[:, NEXT] + np.minimum(self._slopes[1], 0) / 2
        self.areas = self._mesh.areas
        self.lengths = np.linalg.norm(self.edges, axis=2)
        # The third-order term is measured. The fourth is that of a corrugation of atomic size:
        # a share of the curvature, or a few tenths of an eV that a long edge may hide altogether.
        fourth = 0.03 * abs(self._bow) * self.lengths**2 + 0.001 * self.lengths**4
        self.errors = (0.05 * abs(self.excess) + fourth).max(axis=1)
        self.errors += 0.25 * np.ptp(self._corrections, axis=1)

    def within(self, triangles: Ints, weights: Floats, lowest: float = 0.0) -> Floats:
        """Return V (triangle, point) at barycentric ``weights``, shared or by triangle."""

        def blend(basis: Floats, coefficients: Floats) -> Floats:
            return (basis @ coefficients[triangles, :, None])[..., 0]

        ends = weights * weights[..., NEXT]
        cubic = blend(weights, self.values) + blend(ends, self._bow)
        cubic -= blend(ends * (weights - weights[..., NEXT]), self.excess)
        # A true well is convex, so above the corners' tangent planes. Below them, a cubic rings.
        forward, backward = (slope[triangles, None] for slope in self._slopes)
        corners = self.values[triangles, None]
        planes = corners + forward * weights[..., NEXT] + np.roll(backward * weights, 1, axis=2)
        floor = np.minimum(corners.min(axis=2), planes.max(axis=2)).clip(lowest)
        return np.maximum(cubic, floor) + blend(weights, self._corrections)

    def at(self, points: Floats) -> Floats:
        """Return V in eV at any ``points`` (..., 2), in Å."""
        triangles, weights = self._mesh.locate(self.group.wrapped(points.reshape(-1, 2)))
        return self.within(triangles, weights[:, None]).reshape(points.shape[:-1])

    def deepest_triangle(self) -> int:
        """Return the triangle where V would be lowest, if it could fall below all samples."""
        values = self.within(np.arange(len(self.areas)), _gauss(8)[0], lowest=-np.inf)
        return int(np.hstack([values, self.values - 2e-4]).min(axis=1).argmin())

    def occupation(self, temperature: float) -> Occupation:
        """Integrate the Boltzmann population at a ``temperature`` in K."""
        thermal = units.kB * temperature
        parts = [
            (triangles, values, self.areas[triangles, None] * weights * np.exp(-values / thermal))
            for triangles, values, weights in self._quadrature(thermal)
        ]
        area = sum(populations.sum() for *_, populations in parts)
        energy = sum((values * populations).sum() for _, values, populations in parts) / area
        influence = np.zeros(len(self.areas))
        for triangles, values, populations in parts:
            bearing = np.maximum(1, abs(values - energy) / thermal)
            influence[triangles] = (bearing * populations).sum(axis=1) / area
        return Occupation(float(area), float(energy), influence)

    def doubts(self, temperature: float) -> Floats:
        """Return what each triangle may add to the error of F or TS, in eV."""
        thermal = units.kB * temperature
        growth = np.minimum(self.errors / thermal, NEGLIGIBLE)
        return self.occupation(temperature).influence * thermal * np.expm1(growth)

    def error(self, temperature: float) -> float:
        """Estimate the error of F or TS in eV, up to 1 eV, beyond which it means nothing."""
        return min(float(self.doubts(temperature).sum()), 1.0)

    def barrier(self) -> float:
        """Return the diffusion barrier in eV, from the deepest well to a periodic image of it."""
        from scipy import ndimage

        values = self.at(self.group.grid(np.sqrt(self.group.area) / 80))
        tiled = np.tile(values, (3, 3))
        row, column = np.unravel_index(values.argmin(), values.shape)
        low, high = 0.0, values.max()
        while high - low > 1e-4:
            level = (low + high) / 2
            wells = ndimage.label(tiled <= level)[0][row :: len(values), column :: values.shape[1]]
            joined = wells[1, 1] and (wells == wells[1, 1]).sum() > 1
            low, high = (low, level) if joined else (level, high)
        return float(high)

    def _quadrature(self, thermal: float) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Yield triangles, V and weights, with more points where the population varies more."""
        everywhere = np.arange(len(self.areas))
        rough = np.hstack([self.within(everywhere, _gauss(4)[0]), self.values + self._corrections])
        spread = np.ptp(rough, axis=1) / thermal * (rough.min(axis=1) < NEGLIGIBLE * thermal)
        rules = np.searchsorted(QUADRATURE_ORDERS[:-1], 2 + 2 * np.sqrt(spread))
        for rule in np.unique(rules):
            points, weights = _gauss(QUADRATURE_ORDERS[rule])
            triangles = everywhere[rules == rule]
            yield triangles, self.within(triangles, points), weights


@cache
def _gauss(order: int) -> tuple[Floats, Floats]:
    """Return barycentric points, and weights that sum to 1, of Gauss–Legendre quadrature."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    u, v = (part.ravel() for part in np.meshgrid((nodes + 1) / 2, (nodes + 1) / 2))
    points = np.column_stack([1 - u, u * v, u * (1 - v)])
    return points, np.outer(weights, weights).ravel() * u / 2
