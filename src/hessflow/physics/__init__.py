"""Modes and thermochemistry: NumPy and ASE, and nothing of workflows."""
