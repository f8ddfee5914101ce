"""Geometry and chemistry of structures: neighbours, bonds, the adsorbate, identity."""
