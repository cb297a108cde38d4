"""What surrounds each computation: its output files, its precision and its progress."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jgscm.cli.terminal import progress
from jgscm.data.destination import TABLES, check_destination, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PICTURES = (".png", ".pdf", ".svg")


def check_outputs(sources: Iterable[Path], output: Path | None, suffixes: Sequence[str], picture: Path | None) -> None:
    for source in sources:
        check_destination(output, suffixes, source)
        check_destination(picture, _PICTURES, source)


def save_picture(figure: "Figure", path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch)


@contextlib.contextmanager
def computing(model: Path, table: Path | None, picture: Path | None) -> Iterator[Callable[[str], None]]:
    """Refuses bad output paths, then runs the block in double precision, with compiled code kept between runs.

    It yields a function that names the step.
    """
    check_outputs([model], table, TABLES, picture)
    with progress() as step:
        import jax

        if not jax.config.values["jax_compilation_cache_dir"]:
            folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jgscm")
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        with jax.enable_x64(True):
            yield step
