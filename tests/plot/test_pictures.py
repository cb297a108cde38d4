import io

import jax.numpy as jnp
import matplotlib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jgscm
from jgscm.model.base import Signature

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
NORMAL = np.random.default_rng(0).normal(size=2000)


def solution(status=None, labels=(), **values):
    status = np.zeros(len(NORMAL), int) if status is None else np.asarray(status)
    domains = tuple((name, jgscm.real.array(*np.shape(x)[status.ndim :])) for name, x in values.items())
    arrays = {name: jnp.asarray(x) for name, x in values.items()}
    return jgscm.Solution(jnp.asarray(status), arrays, {}, Signature(domains, (), labels), None)


def rendered(figure):
    figure.savefig(io.BytesIO(), dpi=30)
    return {axes.get_title(): axes for axes in figure.axes}


def captions(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_each_kind_of_variable_gets_a_fitting_panel():
    figure = jgscm.plot.equilibria(
        solution(
            status=np.where(NORMAL > 0, 0, 3),
            plain=NORMAL,
            held=0 * NORMAL + 1.5,
            absent=np.nan * NORMAL,
            wide=np.exp(8 * NORMAL),
            extinct=np.exp(8 * NORMAL) * (NORMAL > -1),
            pair=np.stack([NORMAL, NORMAL + 100], 1),
        )
    )
    panels = rendered(figure)
    assert captions(figure) == [f"{(NORMAL > 0).sum():,} SOLVED, {(NORMAL <= 0).sum():,} DIVERGES"]
    assert [panels[name].get_xscale() for name in ("plain", "wide", "extinct")] == ["linear", "log", "symlog"]
    assert panels["held"].lines[0].get_xdata()[0] == 1.5
    assert panels["absent"].texts[0].get_text() == "no value"
    heights, edges, _ = panels["pair[1]"].patches[0].get_data()
    assert np.average((edges[1:] + edges[:-1]) / 2, weights=heights) == pytest.approx(100 + NORMAL.mean(), abs=0.02)


def test_names_stay_text_and_settings_stay_put():
    before = dict(dict.items(matplotlib.rcParams))
    figure = jgscm.plot.equilibria({"_$a^$": solution(labels=(("x", "$\\oops{$"),), x=NORMAL), "b": solution(y=NORMAL)})
    assert list(rendered(figure)) == ["$\\oops{$", "y"]
    assert captions(figure) == ["_$a^$: 2,000 SOLVED", "b: 2,000 SOLVED"]
    assert dict(dict.items(matplotlib.rcParams)) == before


def test_many_variables_are_cut_with_a_note_or_chosen():
    large = solution(x=np.ones((len(NORMAL), 50)), y=NORMAL)
    figure = jgscm.plot.equilibria(large)
    assert len(figure.axes) == 36
    assert figure.legends[0].get_title().get_text() == "the first 36 of 51 variables"
    assert list(rendered(jgscm.plot.equilibria(large, "y"))) == ["y"]


def test_many_settings_are_thinned_evenly_with_a_note():
    figure = jgscm.plot.equilibria(solution(status=[[0]] * 99, x=np.arange(99.0)[:, None]))
    assert [line.get_xdata()[0] for line in rendered(figure)["x"].lines] == list(range(0, 99, 2))
    assert figure.legends[0].get_title().get_text().startswith("50 of 99 settings drawn")


def test_doses_are_kept_apart():
    doses = solution(status=[[0] * 3, [0, 0, 4], [3] * 3], x=[[4.0, 5, 6], [1, 1, np.nan], [np.nan] * 3])
    figure = jgscm.plot.equilibria(doses, rows=["a", "b", "c"])
    assert captions(figure) == ["a: 3 SOLVED", "b: 2 SOLVED, 1 OSCILLATES", "c: 3 DIVERGES"]
    panel = rendered(jgscm.plot.dose_response(doses, [2, 1, 3]))["x"]
    median, crosses = panel.lines
    some, every = panel.patches
    assert [(shade.get_x(), shade.get_width()) for shade in (some, every)] == [(1, 0.5), (2.5, 0.5)]
    assert some.get_alpha() < every.get_alpha()
    assert_allclose(median.get_xydata(), [[1, 1], [2, 5], [3, np.nan]])
    assert_allclose(crosses.get_xdata(), [1, 3])
    with pytest.raises(ValueError, match="2 doses"):
        jgscm.plot.dose_response(doses, [1, 2])


def test_trajectories_draw_each_element_and_draw():
    times = np.linspace(0, 1, 5)
    decay = jgscm.ODE(lambda v: {"x": -v.k * v.x}, {"x": np.array([1.0, 2.0])}, {"k": 1.0})
    result = jgscm.simulate(decay, times, {"k": [1.0, 3.0]})
    panel = rendered(jgscm.plot.trajectories(result))["x[1]"]
    lines = np.array(panel.collections[0].get_segments())[..., 1]
    assert_allclose(lines, 2 * np.exp(-np.outer([1, 3], times)), rtol=1e-5)
    assert_allclose(panel.get_ylim(), [lines.min(), lines.max()], atol=0.1)
    with pytest.raises(TypeError, match="Solution"):
        jgscm.plot.equilibria(result)
