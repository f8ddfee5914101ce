"""Potentials against DFT: pairing, errors and calibration."""
