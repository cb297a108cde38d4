"""Derivatives of solutions and trajectories."""
