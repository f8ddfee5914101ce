"""Hessians and single points from VASP, through atomate2."""

from importlib.util import find_spec

from hessflow.errors import missing_extra

if not find_spec("atomate2"):
    raise missing_extra("running VASP", "vasp")

from hessflow.jobs.vasp.defaults import OC20SetGenerator
from hessflow.jobs.vasp.makers import DFTSinglePointMaker, DFTVibrationMaker

__all__ = ["DFTSinglePointMaker", "DFTVibrationMaker", "OC20SetGenerator"]
