"""Definitions: variables, activation sets, constraints, models and interventions."""
