"""Questions about a model: its constraints and their order, why it settles where it does, and what would have been."""

import importlib
from typing import Any

# Each name is imported on first use, so that no call waits for a library that it does not need.
_EXPORTS = {
    "clustering": ("causal_ordering",),
    "monotone": ("Cooperativity", "converges_within", "cooperativity"),
    "counterfactuals": ("Counterfactual", "counterfactual"),
    "derivation": ("Derived", "derive"),
    "effects": ("Effect", "average_effect", "dose_response"),
    "explanation": ("Explanation", "explain"),
    "marginalization": ("Marginal", "marginalize", "prune"),
    "ordering": ("CausalOrdering", "Cluster"),
    "rest": ("Equilibrium", "equilibria", "stability"),
    "separation": ("sigma_separated",),
    "structural": ("is_scm", "to_scm"),
    "witness": ("Witness", "scm_witness"),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)  # pyright: ignore[reportUnsupportedDunderAll]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
