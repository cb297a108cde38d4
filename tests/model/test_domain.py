import math

import numpy as np
import pytest

from jgscm import interval, nonnegative, positive, real

POINTS = np.array([-math.inf, -1, 0, 1e-300, 1, 2, math.inf, math.nan])


@pytest.mark.parametrize(
    ("domain", "written", "members"),
    [
        (real, "(-inf, inf)", [-1, 0, 1e-300, 1, 2]),
        (positive, "(0, inf)", [1e-300, 1, 2]),
        (nonnegative, "[0, inf)", [0, 1e-300, 1, 2]),
        (interval(0, 1), "[0, 1]", [0, 1e-300, 1]),
        (interval(0, 1, closed=False), "(0, 1)", [1e-300]),
        (positive.array(8), "(0, inf) of shape (8,)", [1e-300, 1, 2]),
    ],
)
def test_members(domain, written, members):
    assert POINTS[domain.contains(POINTS)].tolist() == members
    assert repr(domain) == written


@pytest.mark.parametrize("ends", [(1, 1), (2, 1), (math.nan, 1)])
def test_an_empty_interval(ends):
    with pytest.raises(ValueError, match="lower < upper"):
        interval(*ends)


@pytest.mark.parametrize("shape", [(-1,), (2.5,), ((2, 3),)])
def test_a_shape_is_made_of_lengths(shape):
    with pytest.raises(ValueError, match=r"whole numbers, as in jgscm\.real\.array\(2, 3\)"):
        real.array(*shape)
