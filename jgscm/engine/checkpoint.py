"""A file from which a stream of draws resumes, if the call is the same."""

import hashlib
import json
import os
import time
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jgscm.engine.streaming import Draws
from jgscm.engine.summary import Summary
from jgscm.model.base import Model

_FORMAT = "jgscm checkpoint 1"
_SECONDS_BETWEEN_SAVES = 5.0


class Checkpoint:
    """
    Args:
        facts: What else must be the same, by the words that name it.
        to_delete: What a user removes to start afresh.
        secure: Puts on disk whatever else the checkpoint vouches for.
    """

    def __init__(
        self,
        path: Path,
        draws: Draws,
        facts: Mapping[str, Any],
        to_delete: Path | None = None,
        secure: Callable[[], Any] = lambda: None,
    ) -> None:
        self._path, self._to_delete, self._secure = path, to_delete or path, secure
        self._scratch = path.with_name(f"{path.name}.saving")
        options, probe = draws.options, draws.probe
        facts = {
            "model": _fingerprint(draws.model),
            "key": [str(draws.key.dtype), np.asarray(jax.random.key_data(draws.key)).tolist()],
            "number of draws": draws.count,
            "choice of outputs": list(probe.values),
            "precision": jax.dtypes.canonicalize_dtype(float).name,
            "choice of options": [options.max_steps, options.starts, options.compiler],
            **facts,
        }
        self._facts = json.loads(json.dumps(facts))
        self._probe = np.concatenate([np.asarray(leaf, float).ravel() for leaf in jax.tree.leaves(probe)])
        self._due = 0.0

    def restore(self, summary: Summary) -> bool:
        """Adds the draws that were saved. Returns whether the file exists."""
        if not self._path.exists():
            return False
        try:
            with np.load(self._path) as file:
                state = dict(file)
            facts = json.loads(str(state["facts"])) if str(state["format"]) == _FORMAT else None
        except (EOFError, KeyError, OSError, TypeError, ValueError, zipfile.BadZipFile):
            facts, state = None, {}
        if facts is None:
            raise ValueError(f"Cannot resume from {self._path}: it is not a checkpoint of this version of jgscm.")
        changed = [name for name, value in self._facts.items() if facts.get(name) != value]
        # The first draws tell apart what the fingerprint does not hold, such as activation sets.
        is_alike = state["probe"].shape == self._probe.shape
        if not changed and not (is_alike and np.allclose(state["probe"], self._probe, 1e-6, 0, equal_nan=True)):
            changed = ["model"]
        if changed:
            raise ValueError(
                f"Cannot resume from {self._to_delete}: it was begun with another {changed[0]}. Repeat that call to "
                "finish it, delete it to start afresh, or choose another name."
            )
        summary.add_state(state)
        return True

    def save(self, summary: Summary) -> None:
        """Replaces the file in one step."""
        began = time.monotonic()
        self._secure()
        with self._scratch.open("wb") as file:
            state: Any = summary.state()
            np.savez(file, format=_FORMAT, facts=json.dumps(self._facts), probe=self._probe, **state)
            file.flush()
            os.fsync(file.fileno())
        self._scratch.replace(self._path)
        self._due = time.monotonic() + max(_SECONDS_BETWEEN_SAVES, 10 * (time.monotonic() - began))

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


def _fingerprint(model: Any) -> str:
    """A hash of the model's numbers, names and compiled functions, which is the same in every process."""
    digest = hashlib.sha256(type(model).__name__.encode())
    for path, leaf in jax.tree.leaves_with_path(_with_laws_in_order(model)):
        array = np.asarray(leaf)
        digest.update(f"{jax.tree_util.keystr(path)} {array.shape} {array.dtype}".encode())
        digest.update(repr(leaf).encode() if array.dtype == object else array.tobytes())
    if isinstance(model, Model):
        signature = model.signature
        digest.update(repr((signature.variables, signature.exogenous)).encode())
        variables = {name: jax.ShapeDtypeStruct(domain.shape, float) for name, domain in signature.variables}
        exogenous = {
            name: jax.ShapeDtypeStruct(signature.exogenous_domains[name].shape, float) for name in model.exogenous
        }
        with jax.enable_x64(True):
            traced = jax.jit(lambda *arrays: model.expressions(*arrays)).lower(variables, exogenous)
        digest.update(traced.as_text().encode())
    return digest.hexdigest()


def _with_laws_in_order(tree: Any) -> Any:
    """numpyro lists the parameters of a distribution in an order that differs between processes."""

    def is_law(node: Any) -> bool:
        return hasattr(type(node), "gather_pytree_data_fields")

    def named(node: Any) -> Any:
        if not is_law(node):
            return node
        parameters = {name: vars(node).get(name) for name in node.gather_pytree_data_fields()}
        return {type(node).__name__: _with_laws_in_order(parameters)}

    return jax.tree.map(named, tree, is_leaf=is_law)
