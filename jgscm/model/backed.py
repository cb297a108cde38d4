"""GSCMs that are made from another model, through which the verbs solve them."""

import abc
from collections.abc import Callable, Iterable
from typing import Any

import jax.numpy as jnp

from jgscm.model.base import Arrays, Model, Signature
from jgscm.model.gscm import GSCM


class Backed(GSCM):
    """It owns the numbers of its source, so that `do`, `with_exogenous` and JAX's transformations reach them."""

    _shell: Any
    """The source without those numbers."""

    def _adopt(self, source: Model, signature: Signature, extras: Any = ()) -> None:
        own = {name: dose for name, dose in source._doses.items() if name in signature.variable_domains}
        rest = {name: dose for name, dose in source._doses.items() if name not in own}
        self._shell = source._replace("functions", None)._replace("_exogenous", ())._replace("_doses", rest)
        self.signature, self.functions = signature, (source.functions, extras)
        self._exogenous, self._doses, self._constraint_names = source._exogenous, own, ()

    @property
    def source(self) -> Any:
        """The model that this one was made from, under this one's interventions and exogenous values."""
        shell = self._shell.with_functions(self.functions[0])._replace("_exogenous", self._exogenous)
        return shell._replace("_doses", shell._doses | self._doses)

    @abc.abstractmethod
    def solution(self, run: Callable[..., Any], outputs: Iterable[str] | None) -> Any:
        """This model's `Solution`, given the verb `run(model, outputs=...)` for other models."""

    def expressions(self, values: Arrays, exogenous: Arrays) -> list[Any]:
        source = self.source
        hidden = {name: jnp.ones(source.shape(name)) for name in source.variables if name not in values}
        return source.expressions({**values, **hidden}, exogenous)
