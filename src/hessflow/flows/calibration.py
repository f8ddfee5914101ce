"""Calibrate a potential, and keep the calibration in the store beside the results it came from."""

from typing import Any

from hessflow.analysis.accuracy.calibration import fit_calibration
from hessflow.schemas.calibration import Calibration
from hessflow.store import StoreArgument, accepts_location


@accepts_location
def calibrate(
    store: StoreArgument, method: str | None = None, reference: str | None = None, **filters: Any
) -> Calibration:
    """Fit a correction of a potential's Hessians to a reference's, and store it.

    Parameters
    ----------
    store
        An open store, a file or a URI.
    method, reference
        The potential and the DFT method; either may be left out if the store has no other.
    **filters
        Which results to use; see `Filters`.

    Returns
    -------
    Calibration
        For ``gibbs_correction(document, calibration=…)``.
    """
    calibration = fit_calibration(store, method, reference, **filters)
    store.save(calibration)
    return calibration
