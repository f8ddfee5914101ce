"""One result in words, and what each kind of result adds to them.

The words are lines with a name; a line without one continues the last.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ase.data import chemical_symbols

from hessflow.analysis import columns
from hessflow.analysis.columns import Column, Row, method_label, wavenumber
from hessflow.analysis.cpes import minima_of
from hessflow.analysis.paths import sides_of
from hessflow.physics.isotopes import is_isotope, isotope_name
from hessflow.potentials.names import MODEL_BACKENDS
from hessflow.schemas.cpes import CPESDocument
from hessflow.schemas.document import Document
from hessflow.schemas.flags import Flag
from hessflow.schemas.guidance import Guidance
from hessflow.schemas.saddle import EndPoints, SaddleDocument
from hessflow.schemas.vibration import Kind, VibrationDocument
from hessflow.structures.indices import format_indices

Lines = Iterator[tuple[str, str]]

_EVIDENCE = {
    "user": "your choice",
    "tags": "OC20 tags",
    "geometry": "geometry and chemistry",
    "slab": "the clean slab",
    "file": "the run's displacements",
}
_END_POINTS = {
    None: "no descents",
    EndPoints.DIFFERENT: "two different minima",
    EndPoints.GIVEN: "joins the given end points",
    EndPoints.GIVEN_BONDS: "changes the intended bonds",
    EndPoints.OTHER: "not the intended minima",
    EndPoints.SAME: "not two different minima",
    EndPoints.DESORBED: "an atom or radical leaves the surface",
}


class View(NamedTuple):
    """What a kind of result shows of itself.

    Attributes
    ----------
    columns
        Of the table of the command that calculates it.
    title, lines
        The details that it has besides `result_lines`, from its document and its row.
    """

    columns: Sequence[Column]
    title: str = ""
    lines: Callable[[Any, Row], Lines] = lambda _document, _row: iter(())


def view_of(type: str) -> View:
    """Return the view of a type of document, or else of the nearest type that it extends."""
    return next(_VIEWS[each] for each in Document.types()[type].__mro__ if each in _VIEWS)


def all_lines(document: Document, row: Row) -> Lines:
    """Describe a result in full."""
    yield "id", document.id
    yield "structure", ", ".join(filter(None, (document.formula, document.source)))
    for name, value in document.labels.items():
        yield "label", f"{name}={value}"
    for flag in row["flags"]:
        yield "flag", f"{flag}: {Flag(flag).meaning}"
    yield from result_lines(document, row)
    yield from view_of(document.TYPE).lines(document, row)
    yield from provenance_lines(document)


def result_lines(document: Document, row: Row) -> Lines:
    """Describe a result's energy and forces and, if it has a Hessian, its modes and G."""
    if row["energy_ev"] is not None:
        yield "energy", f"{row['energy_ev']:.4f} eV"
    if row["max_force_ev_per_a"] is not None:
        yield "largest force", f"{row['max_force_ev_per_a']:.3f} eV/Å"
    if isinstance(document, VibrationDocument):
        if document.slab_force is not None:
            yield "", f"{document.slab_force:.3f} eV/Å on the slab's free atoms"
        yield from _vibration_lines(document, row)


def provenance_lines(document: Document) -> Lines:
    """Say by what, when and at what cost a result was calculated."""
    method, provenance = document.method, document.provenance
    yield "method", method_label(method.name, method.trained_on_surfaces)
    yield "", f"SHA-256 {method.fingerprint[:16]}…"
    if method.parameters:
        yield "", ", ".join(f"{name}={value}" for name, value in method.parameters.items())
    if provenance.folder:
        yield "files", provenance.folder
    cost = f"{provenance.force_calls} force calls in {provenance.compute_seconds:.2f} s"
    path = f", {'tuned' if provenance.tuned else 'stock'} path on {provenance.device}"
    yield "cost", cost + (path if method.backend in MODEL_BACKENDS else "")
    if guidance := getattr(document, "guidance", None):
        yield from _guidance_lines(guidance)
    yield "created", f"{provenance.created_at:%Y-%m-%d %H:%M} UTC"
    yield "versions", ", ".join(map(" ".join, provenance.versions.items()))


def _guidance_lines(guidance: Guidance) -> Lines:
    yield "guided by", guidance.guide.name
    if guidance.steps:
        alone = guidance.abandoned_after
        dropped = f", without the guide after {alone}" if alone else ""
        yield "", f"{len(guidance.steps.energies_ev)} calls to relax{dropped}"
    if guidance.directions:
        sides = f"{guidance.second_sides or 'none'} of them both ways"
        symmetry = f"symmetry operations: {guidance.symmetry_operations}"
        yield "", f"displaced in {guidance.directions} directions, {sides}; {symmetry}"


def _vibration_lines(document: VibrationDocument, row: Row) -> Lines:
    hessian = document.hessian
    yield "kind", document.kind.replace("_", " ")
    atoms, evidence = format_indices(document.adsorbate_indices), document.adsorbate_evidence
    name = document.isotopologue or document.species
    yield "adsorbate", f"{name}, atoms {atoms}, by {_EVIDENCE[evidence]}"
    if document.isotopologue:
        yield "isotopes", ", ".join(_isotopes(document))
    if row["site"]:
        yield "site", row["site"]
    yield from _side_lines(document)
    yield "frequencies", " ".join([*map(wavenumber, row["frequencies_cm"]), "cm⁻¹"])
    for frequency, drop in zip(
        row["frequencies_cm"], document.imaginary_mode_drops_ev, strict=False
    ):
        yield "", f"along {wavenumber(frequency)} the energy falls by {drop * 1000:.1f} meV"
    conditions = f"{row['temperature_k']:g} K, {row['mode_rule']} rule"
    yield "Gibbs correction", f"{row['gibbs_correction_ev']:.4f} eV at {conditions}"
    zpe, cp, ts = row["zpe_ev"], row["cp_integral_ev"], row["ts_ev"]
    yield "", f"ZPE {zpe:.4f} + ∫Cp dT {cp:.4f} − TS {ts:.4f}"
    if document.kind is Kind.GAS:
        yield "ideal gas", _gas_state(row)
    step = f"{document.settings.step:g} Å" if document.settings.step else "not stated"
    yield "Hessian", f"step {step}, asymmetry {hessian.asymmetry:.1e} eV/Å²"
    if document.relaxation:
        yield from _relaxation_lines(document)
    if row["held_atoms"] is not None:
        yield "held atoms", str(row["held_atoms"] or "none")


def _isotopes(document: VibrationDocument) -> Iterator[str]:
    atoms = document.geometry.to_atoms(constrained=False)
    for atom in (atoms[index] for index in document.adsorbate_indices):
        if is_isotope([atom.number], [atom.mass]).any():
            name = isotope_name(atom.symbol, atom.mass)
            yield f"atom {atom.index} is {name} ({atom.mass:.3f} amu)"


def _relaxation_lines(document: VibrationDocument) -> Lines:
    relaxation, settings = document.relaxation, document.settings.relax
    if relaxation is None or settings is None or document.energy_ev is None:
        return
    moved = "adsorbate" if settings.freeze_slab else "free atoms"
    change = document.energy_ev - relaxation.initial_energy_ev
    text = f"{moved}, {relaxation.steps} steps towards {settings.fmax:g} eV/Å, {change:+.4f} eV; "
    text += f"the adsorbate moved {document.adsorbate_shift_a:.2f} Å"
    yield "relaxation", f"{text}, to another site" if document.left_site else text


def _map_lines(document: CPESDocument, row: Row) -> Lines:
    others = (
        f"{name} {value:.4f}"
        for name in ("harmonic", "hindered", "free")
        if (value := row[f"{name}_gibbs_correction_ev"]) is not None
    )
    yield "by CPES", f"on {row['area_a2']:.3f} Å², sampling error {row['sampling_error_ev']:.4f} eV"
    yield "other models", f"{', '.join(others)} eV"
    yield (
        "translation",
        f"classical: Z {row['partition_function']:.4g}, U {row['u_translation_ev']:.4f} eV, "
        f"TS {row['ts_translation_ev']:.4f} eV; barrier {row['diffusion_barrier_ev']:.2f} eV",
    )
    counts = ", ".join(f"{count} {name}" for name, count in row["samples"].items() if count)
    yield "samples", f"{counts}; {row['symmetry_operations']} symmetry operations"
    minima = (f"{each.site} {each.energy_ev:.3f}" for each in minima_of(document))
    yield "minima", f"{', '.join(minima)} eV"
    yield "input site", f"{row['start_energy_ev'] - row['energy_ev']:.3f} eV above the minimum"
    if "dft_method" in row:
        yield (
            "with DFT",
            f"G {row['dft_gibbs_correction_ev']:.4f} ± {row['dft_sampling_error_ev']:.4f} eV, "
            f"MAE {row['dft_mae_ev']:.3f} eV against {row['dft_method']}",
        )


def _gas_state(row: Row) -> str:
    return (
        f"{row['pressure_bar']:g} bar, symmetry number {row['symmetry_number']}, "
        f"spin multiplicity {row['spin_multiplicity']}"
    )


def _side_lines(document: VibrationDocument) -> Lines:
    if not (sides := sides_of(document)):
        return
    names = (side.with_site for side in sides)
    evidence = ", judging by the reaction mode" if sides[0].energy_ev is None else ""
    yield "joins", " and ".join(names) + evidence
    # A search for a step with a gas also accepts a descent that ends with that gas still bound.
    named = (document.source or "").replace("+", " ").split()
    for each in sorted({each for side in sides for each in side.adsorbed}):
        if f"{each.name}(g)" in named:
            yield "precursor", f"{each.written} lies between this saddle and {each.name}(g)"


def _bond_changes(document: SaddleDocument) -> str:
    """As in ``breaks C36–H37``."""
    symbols, search = [chemical_symbols[n] for n in document.geometry.numbers], document.search
    bonds = ("breaks", search.broken_bonds), ("forms", search.formed_bonds)
    return ", ".join(
        f"{verb} {symbols[i]}{i}–{symbols[j]}{j}" for verb, pairs in bonds for i, j in pairs
    )


def _search_lines(document: SaddleDocument, row: Row) -> Lines:
    search, verdict = document.search, document.search.verdict
    yield "verified", "yes" if verdict.verified else "no"
    forces = (
        f"{'converged' if verdict.converged else 'unconverged'} at {verdict.max_force:.4f} eV/Å"
    )
    yield "", f"{forces}; saddle order {verdict.saddle_order}; {_END_POINTS[verdict.end_points]}"
    if changes := _bond_changes(document):
        yield "bonds", changes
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
        f"{len(search.moving_indices)}, attempts: {search.attempts}, steps: {search.steps}",
    )
    if dft := document.dft:
        for place, point in (("here", dft.saddle), ("at the band's top", dft.band_top)):
            if point:
                numbers = f"{point.energy_ev:.4f} eV, {point.max_force:.3f} eV/Å"
                yield "DFT check", f"{numbers} {place}, by {dft.method.name}"


_VIEWS: dict[type, View] = {
    Document: View(columns.SINGLE_POINT),
    VibrationDocument: View(columns.VIB),
    CPESDocument: View(columns.CPES, "Translation", _map_lines),
    SaddleDocument: View(columns.REFINE, "Saddle search", _search_lines),
}
