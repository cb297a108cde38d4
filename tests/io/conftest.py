import jax
import pytest

import jgscm
from tests.io.documents import document


@pytest.fixture(autouse=True)
def _double_precision():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def read_text(tmp_path):
    def read(text, name="model.xml"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return jgscm.read_sbml(tmp_path / name)

    return read


@pytest.fixture
def read(read_text):
    return lambda *elements, **options: read_text(document(*elements, **options))
