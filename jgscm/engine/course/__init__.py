"""Follows an ODE through time: steps, events, and legs from one reported time to the next."""
