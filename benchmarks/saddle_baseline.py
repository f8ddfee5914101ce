"""The reactions of the saddle benchmark, and the searches that hessflow is compared with."""

import time
import zlib

import numpy as np
from ase.constraints import FixAtoms
from ase.db import connect
from ase.mep import NEB
from ase.mep.neb import idpp_interpolate
from ase.optimize import BFGS
from sella import Sella

from hessflow.methods.relax import BoundAsCalculator
from hessflow.methods.saddle.attempts import PAPER_OPTIONS
from hessflow.structures.indices import is_fixed

TUNING = 40  # reactions; the rest are never looked at while choosing defaults
SHAKE = 0.1  # Å, the standard deviation of each free coordinate


def reactions(path, tuning=False):
    """Each reaction's rows by image name, in a fixed random order."""
    by_name = {}
    for row in connect(path).select():
        by_name.setdefault(row.name, {})[row.image] = row
    names = np.random.default_rng(0).permutation(sorted(by_name))
    return [by_name[name] for name in (names[:TUNING] if tuning else names[TUNING:])]


def starts(rows, start, moving):
    """The shaken saddle, or both end points. With `adsorbate` moving, they share a fixed slab."""
    images = [rows[image].toatoms() for image in (["TS"] if start == "guess" else ["IS", "FS"])]
    slab = np.delete(np.arange(len(images[0])), rows["TS"].data.indices_ads)
    for atoms in images:
        atoms.calc = None
        if moving == "adsorbate":
            atoms.positions[slab] = images[0].positions[slab]
            atoms.set_constraint(FixAtoms(slab))
    if start == "guess":
        images[0].rattle(SHAKE, seed=zlib.crc32(rows["TS"].name.encode()))
    return images


class TimedCalculator(BoundAsCalculator):
    seconds = 0.0

    def calculate(self, *args):
        started = time.process_time()
        super().calculate(*args)
        TimedCalculator.seconds += time.process_time() - started


def ase_band(initial, final, bound):
    """CatTSunami's recipe: ten images, BFGS, and climbing once the band has nearly settled."""
    for end in (initial, final):
        end.calc = TimedCalculator(bound)
        BFGS(end, logfile=None).run(fmax=0.05, steps=300)
    images = [initial, *(initial.copy() for _ in range(8)), final]
    band = NEB(images, k=1, method="improvedtangent")
    band.interpolate(apply_constraint=True)  # the database's end points are not wrapped
    idpp_interpolate(band, traj=None, log=None, mic=True)
    for image in images[1:-1]:
        image.calc = TimedCalculator(bound)
    optimiser = BFGS(band, logfile=None)
    band.climb = optimiser.run(fmax=0.45, steps=200)
    converged = band.climb and optimiser.run(fmax=0.05, steps=300)
    return images, bool(converged)


def baseline(images, potential):
    """Plain Sella with the paper's settings, after ASE's NEB if there are two images."""
    started, TimedCalculator.seconds = time.process_time(), 0.0
    bound = potential.bind(images[0], np.flatnonzero(~is_fixed(images[0])))
    record, atoms = {}, images[0]
    if len(images) == 2:
        band, converged = ase_band(*images, bound)
        energies = [float(image.get_potential_energy()) for image in band]
        record = {
            "band_converged": converged,
            "band_energies": energies,
            "band": [image.positions.tolist() for image in band],
        }
        atoms = band[1 + np.argmax(energies[1:-1])].copy()
    atoms.calc = TimedCalculator(bound)
    optimiser = Sella(atoms, logfile=None, **PAPER_OPTIONS)
    try:
        converged = optimiser.run(fmax=0.01, steps=500)
    except (RuntimeError, ValueError, np.linalg.LinAlgError):
        converged = False
    return record | {
        "converged": bool(converged),
        "steps": optimiser.nsteps,
        "positions": atoms.positions.tolist(),
        "force_calls": bound.force_calls,
        "seconds": time.process_time() - started,
        "force_seconds": TimedCalculator.seconds,
    }


def seconds_per_call(atoms, potential, calls=3):
    bound = potential.bind(atoms, range(len(atoms)))
    shifts = np.random.default_rng(0).normal(0, 0.01, (calls, len(atoms), 3))
    started = time.process_time()
    bound.evaluate(bound.positions + shifts)
    return (time.process_time() - started) / calls
