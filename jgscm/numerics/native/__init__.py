"""Compiles a per-draw JAX function to vector machine code, for the CPU."""
