"""libroadrunner, driven as an expert would, and what the comparisons with it share."""

import os
import time

import numpy as np


def pin_to_one_core():
    """Call it before JAX is imported."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def shortest_time(run, repeats=3):
    """The least wall time of several calls, and the last result. The first call may compile."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - began)
    return min(times), result


def perturbed(model, count, generator, spread=0.2):
    """What `jgscm.vary` varies, times exp(spread N(0, 1)), as arrays that both sides can take."""
    import jgscm

    varied = jgscm.vary(model, spread).exogenous
    names = [name for name, value in varied.items() if hasattr(value, "sample")]
    return {name: model.exogenous[name] * np.exp(spread * generator.normal(size=count)) for name in names}


class Peer:
    """Loads once, then sets each draw's numbers and integrates to a horizon, at its default tolerances unless given."""

    def __init__(self, sbml, horizon, rtol=None):
        import libsbml
        import roadrunner

        document, conversion = libsbml.readSBMLFromString(sbml), libsbml.ConversionProperties()
        conversion.addOption("promoteLocalParameters", True)
        document.convert(conversion)
        roadrunner.Logger.setLevel(roadrunner.Logger.LOG_FATAL)
        self.runner, self.horizon = roadrunner.RoadRunner(libsbml.writeSBMLToString(document)), horizon
        self.runner.timeCourseSelections = ["time"]
        model = self.runner.model
        ruled = {rule.getVariable() for rule in document.getModel().getListOfRules() if rule.isAssignment()}
        self.species = [name for name in model.getFloatingSpeciesIds() if name not in ruled]
        self._positions = np.array([model.getFloatingSpeciesIds().index(name) for name in self.species], np.int32)
        self._initial = model.getFloatingSpeciesConcentrations(self._positions)
        if rtol:
            self.runner.integrator.relative_tolerance, self.runner.integrator.absolute_tolerance = rtol, 1e-4 * rtol

    @classmethod
    def from_antimony(cls, text, horizon):
        import antimony

        antimony.loadAntimonyString(text)
        return cls(antimony.getSBMLString(antimony.getMainModuleName()), horizon)

    def limits(self, exogenous, count):
        """The concentrations of `species` at the horizon for the first draws. A failed draw is NaN."""
        model = self.runner.model

        def columns(ids, suffix=""):
            names = {name.replace(".", "_"): name for name in exogenous}
            found = {i: exogenous[names[id_ + suffix]][:count] for i, id_ in enumerate(ids) if id_ + suffix in names}
            return np.array(list(found), np.int32), np.array(list(found.values())).reshape(len(found), count).T.copy()

        parameters, rates = columns(model.getGlobalParameterIds())
        boundary, held = columns(model.getBoundarySpeciesIds(), "(0)")
        varied, amounts = columns(self.species, "(0)")
        assert len(parameters) + len(boundary) + len(varied) == len(exogenous), "the peer cannot set every value"
        species, starts = self._positions, np.tile(self._initial, (count, 1))
        starts[:, varied] = amounts
        ends = np.full_like(starts, np.nan)
        for draw in range(count):
            if len(parameters):
                model.setGlobalParameterValues(parameters, rates[draw])
            if len(boundary):
                model.setBoundarySpeciesConcentrations(boundary, held[draw])
            model.setFloatingSpeciesConcentrations(species, starts[draw])
            try:
                self.runner.simulate(0, self.horizon, 2)
            except RuntimeError:
                continue
            ends[draw] = model.getFloatingSpeciesConcentrations(species)
        return ends
