"""Success rates of the stored transition-state searches."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from math import isfinite
from statistics import mean, pstdev
from typing import Any, NamedTuple

from hessflow.errors import SettingsError, action, setting
from hessflow.schemas.document import values_by_name
from hessflow.schemas.flags import Flag
from hessflow.schemas.saddle import DFTCheck, DFTPoint, SaddleDocument, second_search_id
from hessflow.store import StoreArgument, accepts_location

REFERENCE = "reference_ev"  # the label that holds the DFT total energy of the true saddle
SUCCESS = 0.1  # eV
_ANOTHER_STATE = {Flag.DESORBED, Flag.RECONSTRUCTED, Flag.CUT_MOLECULE}


@accepts_location
def search_statistics(
    store: StoreArgument, dft: str | None = None, **filters: Any
) -> list[dict[str, Any]]:
    """Return how many searches succeeded, as in the paper's table 2, and how many were verified.

    Parameters
    ----------
    store
        An open store, a file or a URI.
    dft
        The method of the DFT checks to use, if there are several.
    **filters
        Which results to use; see `Filters`.

    Returns
    -------
    list of dict
        One for each potential, preset and rule of selection. Key names end in their unit.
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
        barrierless = len(searches) - len(with_barrier)
        shared: dict[str, Any] = {"method": method, "preset": preset, "barrierless": barrierless}
        selections = defaultdict(list)
        for document in with_barrier:
            for name, judgement in _judgements(document, checks.get(document.id)).items():
                selections[name].append(judgement)
        rows += [
            shared | {"selection": name} | _statistics(selections[name])
            for name in ("NEB alone", "any converged", "both converged", "verified")
            if selections[name] or name == "verified"
        ]
    return rows


class _Judgement(NamedTuple):
    """Whether a rule keeps a search, and what DFT says of the geometry that it would keep."""

    kept: bool
    point: DFTPoint | None
    reference: float | None


def _checks(checks: list[DFTCheck], wanted: str | None) -> dict[str, DFTCheck]:
    names = sorted({check.method.name for check in checks})
    if wanted not in names and (wanted or len(names) > 1):
        stored = ", ".join(names) or "none"
        raise SettingsError(f"choose {setting('dft')} among the stored checks: {stored}")
    return {check.of: check for check in checks if wanted in (None, check.method.name)}


def _judgements(document: SaddleDocument, check: DFTCheck | None) -> dict[str, _Judgement]:
    band, sella = document.search.band, document.search.verdict.converged
    saddle, top = (check.saddle, check.band_top) if check else (None, None)
    judgements = {
        "any converged": (sella or bool(band and band.converged), saddle if sella else top),
        "verified": (document.verified and not _ANOTHER_STATE & set(document.flags), saddle),
    }
    if band:
        judgements["NEB alone"] = band.converged, top
        judgements["both converged"] = band.converged and sella, saddle
    return {
        name: _Judgement(*judgement, _reference(document)) for name, judgement in judgements.items()
    }


def _reference(document: SaddleDocument) -> float | None:
    """The true saddle's DFT energy, from its label; the value that was given last counts."""
    if not (texts := values_by_name(document.label_pairs).get(REFERENCE)):
        return None
    with suppress(ValueError):
        if isfinite(energy := float(texts[-1])):
            return energy
    raise SettingsError(
        f"the label {REFERENCE} of {document.short_id} must be one energy, not {texts[-1]!r}; "
        f"run that {action('refine')} again with the right one"
    )


def _statistics(judgements: list[_Judgement]) -> dict[str, Any]:
    kept = [judgement for judgement in judgements if judgement.kept]
    forces = [point.max_force for _, point, _ in kept if point]
    errors = [
        abs(point.energy_ev - reference)
        for _, point, reference in kept
        if point and reference is not None
    ]
    return {
        "searches": len(judgements),
        "kept": len(kept),
        "kept_percent": _percent(judgement.kept for judgement in judgements),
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
