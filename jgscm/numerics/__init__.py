"""Numerical building blocks. They know arrays, and nothing of causality."""
