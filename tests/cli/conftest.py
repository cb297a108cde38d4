import json
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

from jgscm.cli import main

# X settles at k / d and Y at c X.
CHAIN = """
-> X; k;  X -> ; d * X;  -> Y; c * X;  Y -> ; Y
k = 2; d = 3; c = 5; X = 1; Y = 0
Y is "=Yield, [bold]$x^$"
"""


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds chain.ant."""
    monkeypatch.chdir(tmp_path)
    Path("chain.ant").write_text(CHAIN)
    return lambda line: Outcome(main(shlex.split(line)), *capsys.readouterr())
