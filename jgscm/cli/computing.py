"""What surrounds each computation."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from jgscm.cli.files import PICTURES, TABLES, check_destination
from jgscm.cli.terminal import progress


@contextlib.contextmanager
def computing(model: Path, table: Path | None, picture: Path | None) -> Iterator[Callable[[str], None]]:
    """Refuses bad output paths, then runs the block in double precision, with compiled code kept between runs.

    It yields a function that names the step.
    """
    check_destination(table, TABLES, model)
    check_destination(picture, PICTURES, model)
    with progress() as step:
        import jax

        if not jax.config.values["jax_compilation_cache_dir"]:
            folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jgscm")
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        with jax.enable_x64(True):
            yield step
