"""Settings of the search for an equilibrium."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import jax


@dataclasses.dataclass(frozen=True)
class Options:
    """How hard `solve` and `sample` try. No setting loosens a check.

    Attributes:
        max_steps: The integration steps that one draw of an ODE may take before it is `UNDECIDED`.
        starts: The starting points tried for constraints whose solution is not proved unique.
        compiler: `"auto"` uses machine code made for the model on a CPU, where it can, and XLA otherwise.
        devices: The devices that share the draws, such as `jax.devices()`. If they span several processes, each of
            those makes the same call. The default is all cores of a CPU, or all of this process's accelerators; under
            a caller's `jit` it is the caller's device.
    """

    max_steps: int = 100_000
    starts: int = 32
    compiler: Literal["auto", "xla"] = "auto"
    devices: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        for name, least in (("max_steps", 1), ("starts", 8)):
            value = getattr(self, name)
            if not isinstance(value, int) or value < least:
                raise ValueError(f"`{name}` must be a whole number of at least {least}, but is {value!r}.")
        if self.compiler not in ("auto", "xla"):
            raise ValueError(f"`compiler` must be 'auto' or 'xla', but is {self.compiler!r}.")
        if self.devices is not None:
            object.__setattr__(self, "devices", _checked_devices(self.devices))


def _checked_devices(given: Any) -> tuple[Any, ...]:
    devices = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not devices or not all(isinstance(device, jax.Device) for device in devices) or len({*devices}) < len(devices):
        raise ValueError(f"`devices` must list one or more different devices, as jax.devices() does, but is {given!r}.")
    if any(device.platform != jax.default_backend() for device in devices):
        raise ValueError(
            f"`devices` must belong to JAX's default platform, {jax.default_backend()}, which solvers are made for. "
            "Choose another with the environment variable JAX_PLATFORMS."
        )
    if all(device.process_index != jax.process_index() for device in devices):
        raise ValueError("`devices` must include one of this process's own, which jax.local_devices() lists.")
    return devices
