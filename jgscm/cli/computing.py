"""What surrounds each computation."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from jgscm.cli.files import PICTURES, TABLES, check_destination
from jgscm.cli.terminal import progress


@contextlib.contextmanager
def computing(model: Path, table: Path | None, picture: Path | None) -> Iterator[Callable[[str], None]]:
    """Refuses bad output paths, then runs the block in double precision. It yields a function that names the step."""
    check_destination(table, TABLES, model)
    check_destination(picture, PICTURES, model)
    with progress() as step:
        import jax

        with jax.enable_x64(True):
            yield step
