"""A transition-state search and its verdicts in words."""

from ase import Atoms

from hessflow.analysis.details import Lines
from hessflow.analysis.summary import Row
from hessflow.schemas.saddle import EndPoints, SaddleDocument
from hessflow.structures.changes import detached_pieces
from hessflow.structures.species import species_of

END_POINTS = {
    None: "no descents",
    EndPoints.DIFFERENT: "two different minima",
    EndPoints.GIVEN: "joins the given end points",
    EndPoints.GIVEN_BONDS: "changes the intended bonds",
    EndPoints.OTHER: "not the intended minima",
    EndPoints.SAME: "not two different minima",
    EndPoints.DESORBED: "an atom or radical leaves the surface",
}


def bond_changes(row: Row) -> str:
    bonds = (("breaks", row["broken_bonds"]), ("forms", row["formed_bonds"]))
    return ", ".join(f"{verb} {i}-{j}" for verb, pairs in bonds for i, j in pairs)


def _state(atoms: Atoms, adsorbate: list[int]) -> str:
    """Like ``O* + CO(g)``."""
    gases = detached_pieces(atoms, adsorbate)
    bound = sorted(set(adsorbate).difference(*gases))
    names = [f"{name}*" for name in species_of(atoms[bound]).split("+")] if bound else []
    return " + ".join(names + [f"{species_of(atoms[gas])}(g)" for gas in gases])


def search_lines(document: SaddleDocument, row: Row) -> Lines:
    search, verdict = document.search, document.search.verdict
    yield "verified", "yes" if verdict.verified else "no"
    forces = (
        f"{'converged' if verdict.converged else 'unconverged'} at {verdict.max_force:.4f} eV/Å"
    )
    yield "", f"{forces}; saddle order {verdict.saddle_order}; {END_POINTS[verdict.end_points]}"
    if changes := bond_changes(row):
        yield "bonds", changes
    if search.minima:
        sides = document.structures(search.minima)
        yield "joins", " and ".join(_state(side, document.adsorbate_indices) for side in sides)
    if barriers := document.barriers_ev:
        origin = "the given end points, relaxed" if search.band else "the descents' minima"
        forward, reverse = barriers
        yield "barriers", f"forward {forward:.4f} eV, reverse {reverse:.4f} eV, from {origin}"
    if band := search.band:
        if search.minima:
            depths = row["energy_ev"] - search.minima.energies_ev
            yield "", "{:.4f} eV and {:.4f} eV from the descents' minima".format(*depths)
        profile = " ".join(f"{each:.2f}" for each in band.energies_ev - band.energies_ev[0])
        yield "band", f"{profile} eV; {band.max_force:.2f} eV/Å after {band.steps} steps"
    yield (
        "search",
        f"{search.settings.preset} preset, from {search.start.replace('_', ' ')}; moving atoms: "
        f"{len(search.moving_indices)}, attempts: {search.attempts}, Sella steps: {search.steps}",
    )
    if dft := document.dft:
        for place, point in (("here", dft.saddle), ("at the band's top", dft.band_top)):
            if point:
                numbers = f"{point.energy_ev:.4f} eV, {point.max_force:.3f} eV/Å"
                yield "DFT check", f"{numbers} {place}, by {dft.method.name}"
