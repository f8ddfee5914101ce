"""Figures, drawn by matplotlib, and the data that the dashboard draws them from."""
