"""Hessians and Gibbs free energy corrections of adsorbates from ML potentials."""
