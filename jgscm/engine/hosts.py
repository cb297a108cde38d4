"""What the processes of `jax.distributed` tell each other."""

import contextlib
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding

from jgscm.engine.devices import SPLIT, WHOLE, mesh_of


class Hosts:
    """The processes that own `devices`.

    Attributes:
        count, rank: Their number, and this one's place among them.
        own: This one's devices.
    """

    def __init__(self, devices: Sequence[Any] | None) -> None:
        self._envoys = [device for _, device in sorted({d.process_index: d for d in devices or ()}.items())]
        self.count = max(1, len(self._envoys))
        self.rank = sum(device.process_index < jax.process_index() for device in self._envoys)
        self.own = devices and [device for device in devices if device.process_index == jax.process_index()]

    def exchange(self, arrays: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """Each process's arrays, in order of rank. All must call it."""
        if self.count == 1:
            return [arrays]
        np.savez(buffer := io.BytesIO(), **arrays)
        message = np.frombuffer(buffer.getvalue(), np.uint8)
        lengths = self._gathered(np.array([len(message)], np.int64).view(np.uint8)).view(np.int64).ravel()
        messages = self._gathered(np.pad(message, (0, lengths.max() - len(message))))
        return [dict(np.load(io.BytesIO(row[:size].tobytes()))) for row, size in zip(messages, lengths, strict=True)]

    @contextlib.contextmanager
    def all_or_none(self) -> Iterator[None]:
        """If the block fails in one process, it fails in all, so that none waits for another."""
        try:
            yield
        except Exception as error:
            self.exchange({"error": str(error) or repr(error)})
            raise
        for rank, told in enumerate(self.exchange({"error": ""})):
            if message := str(told["error"]):
                raise RuntimeError(f"Process {rank} failed: {message}")

    def _gathered(self, own: np.ndarray) -> np.ndarray:
        mesh = mesh_of(self._envoys)
        split = jax.make_array_from_process_local_data(NamedSharding(mesh, SPLIT), own[None])
        return np.array(jax.jit(lambda x: x, out_shardings=NamedSharding(mesh, WHOLE))(split).addressable_data(0))
