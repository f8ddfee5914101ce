"""What the stored transition-state searches show."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from math import isfinite
from statistics import mean, pstdev
from typing import Any, NamedTuple

from hessflow.errors import SettingsError
from hessflow.schemas.document import values_by_name
from hessflow.schemas.flags import Flag
from hessflow.schemas.saddle import DFTCheck, DFTPoint, SaddleDocument, second_search_id
from hessflow.store import ResultStore, accepts_location

REFERENCE = "reference_ev"  # the label that holds the DFT total energy of the true saddle
SUCCESS = 0.1  # eV
ANOTHER_STATE = {Flag.DESORBED, Flag.RECONSTRUCTED, Flag.CUT_MOLECULE}


def search_summary(document: SaddleDocument) -> dict[str, Any]:
    search, verdict, band = document.search, document.search.verdict, document.search.band
    forward, reverse = document.barriers_ev or (None, None)
    row = {
        "converged": verdict.converged,
        "saddle_order": verdict.saddle_order,
        "end_points": verdict.end_points,
        "verified": verdict.verified,
        "barrier_forward_ev": forward,
        "barrier_reverse_ev": reverse,
        "minima_energies_ev": search.minima and search.minima.energies_ev.tolist(),
        "broken_bonds": search.broken_bonds,
        "formed_bonds": search.formed_bonds,
        "start": search.start,
        "preset": search.settings.preset,
        "attempts": search.attempts,
        "steps": search.steps,
        "band_converged": band and band.converged,
        "band_energies_ev": band and band.energies_ev.tolist(),
    }
    if dft := document.dft:
        row["dft_method"] = dft.method.name
        row |= {
            "dft_energy_ev": dft.saddle.energy_ev,
            "dft_max_force_ev_per_a": dft.saddle.max_force,
        }
    return row


@accepts_location
def search_statistics(
    store: ResultStore, dft: str | None = None, **filters: Any
) -> list[dict[str, Any]]:
    """The paper's table 2 and the verified yield, for each potential and preset.

    ``filters`` are those of ``store.find``; ``dft`` names the checks to use, if there are several.
    """
    documents = list(store.find(SaddleDocument, **filters))
    checks = _checks([each.dft for each in documents if each.dft], dft)
    campaigns = defaultdict(list)
    ids = {each.id for each in documents}
    # A search that was made again, to find the surface path, counts once.
    for document in (d for d in documents if not d.dft and second_search_id(d.id) not in ids):
        campaigns[document.method.name, document.search.settings.preset].append(document)
    rows = []
    for (method, preset), searches in sorted(campaigns.items()):
        with_barrier = [each for each in searches if Flag.BARRIERLESS not in each.flags]
        shared = {"method": method, "preset": preset}
        shared["barrierless"] = len(searches) - len(with_barrier)
        selections = defaultdict(list)
        for document in with_barrier:
            for name, choice in _choices(document, checks.get(document.id)).items():
                selections[name].append(choice)
        rows += [
            shared | {"selection": name} | _statistics(selections[name])
            for name in ("NEB alone", "any converged", "both converged", "verified")
            if selections[name] or name == "verified"
        ]
    return rows


class Choice(NamedTuple):
    """Whether a rule keeps a search, and what DFT says of the geometry that it would keep."""

    kept: bool
    point: DFTPoint | None
    reference: float | None


def _checks(checks: list[DFTCheck], wanted: str | None) -> dict[str, DFTCheck]:
    names = sorted({check.method.name for check in checks})
    if wanted not in names and (wanted or len(names) > 1):
        raise SettingsError(f"choose --dft among the stored checks: {', '.join(names) or 'none'}")
    return {check.of: check for check in checks if wanted in (None, check.method.name)}


def _choices(document: SaddleDocument, check: DFTCheck | None) -> dict[str, Choice]:
    band, sella = document.search.band, document.search.verdict.converged
    saddle, top = (check.saddle, check.band_top) if check else (None, None)
    choices = {
        "any converged": (sella or bool(band and band.converged), saddle if sella else top),
        "verified": (document.verified and not ANOTHER_STATE & set(document.flags), saddle),
    }
    if band:
        choices["NEB alone"] = band.converged, top
        choices["both converged"] = band.converged and sella, saddle
    return {name: Choice(*choice, _reference(document)) for name, choice in choices.items()}


def _reference(document: SaddleDocument) -> float | None:
    """The value that was given last counts."""
    if not (texts := values_by_name(document.label_pairs).get(REFERENCE)):
        return None
    with suppress(ValueError):
        if isfinite(energy := float(texts[-1])):
            return energy
    raise SettingsError(
        f"the label {REFERENCE} of {document.short_id} must be one energy, not {texts[-1]!r}; "
        "run that `refine` again with the right one"
    )


def _statistics(choices: list[Choice]) -> dict[str, Any]:
    kept = [choice for choice in choices if choice.kept]
    forces = [point.max_force for _, point, _ in kept if point]
    errors = [
        abs(point.energy_ev - reference)
        for _, point, reference in kept
        if point and reference is not None
    ]
    return {
        "searches": len(choices),
        "kept": len(kept),
        "kept_percent": _percent(choice.kept for choice in choices),
        "with_dft": len(forces),
        "mean_fmax_ev_per_a": mean(forces) if forces else None,
        "std_fmax_ev_per_a": pstdev(forces) if forces else None,
        "with_reference": len(errors),
        "energy_mae_ev": mean(errors) if errors else None,
        "std_energy_error_ev": pstdev(errors) if errors else None,
        "success_percent": _percent(error <= SUCCESS for error in errors),
    }


def _percent(outcomes: Iterable[bool]) -> float | None:
    counted = list(outcomes)
    return 100 * sum(counted) / len(counted) if counted else None
