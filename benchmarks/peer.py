"""libroadrunner, driven as an expert would, and what the comparisons with it share."""

import os
import time

import numpy as np


def pin_to_one_core():
    """Call it before JAX is imported. NumPy's threads are running already."""
    core = {max(os.sched_getaffinity(0))}
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), core)


def shortest_time(run, repeats=3):
    """The least CPU time of several calls, and the last result. The first call may compile."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        result = run()
        times.append(time.process_time() - began)
    return min(times), result


def perturbed(model, count, generator, spread=0.2):
    """What `jgscm.vary` varies, times exp(spread N(0, 1)), as arrays that both sides can take."""
    import jgscm

    varied = jgscm.vary(model, spread).exogenous
    held = {f"{name}(0)" for name in model.interventions}
    names = [name for name, value in varied.items() if hasattr(value, "sample") and name not in held]
    return {name: model.exogenous[name] * np.exp(spread * generator.normal(size=count)) for name in names}


class Peer:
    """Loads once, then sets each draw's numbers and integrates to a horizon, at its default tolerances unless given."""

    def __init__(self, sbml, horizon, rtol=None, clamp=(), moieties=False):
        import libsbml
        import roadrunner

        document, conversion = libsbml.readSBMLFromString(sbml), libsbml.ConversionProperties()
        conversion.addOption("promoteLocalParameters", True)
        document.convert(conversion)
        for name in clamp:
            _hold(document.getModel(), name)
        roadrunner.Logger.setLevel(roadrunner.Logger.LOG_FATAL)
        self.runner, self.horizon = roadrunner.RoadRunner(libsbml.writeSBMLToString(document)), horizon
        self.runner.conservedMoietyAnalysis = moieties
        self.runner.timeCourseSelections = ["time"]
        model, self._clamp = self.runner.model, dict(clamp)
        for name, dose in self._clamp.items():
            self.runner[f"[{name}]"] = dose
        # What rules and events change, or initial assignments compute, must be set anew for each draw.
        sbml = document.getModel()
        self._resets = sbml.getNumEvents() or any(rule.isRate() for rule in sbml.getListOfRules())
        self._assigned = [assignment.getSymbol() for assignment in sbml.getListOfInitialAssignments()]
        ruled = {rule.getVariable() for rule in document.getModel().getListOfRules() if rule.isAssignment()}
        self.species = [name for name in model.getFloatingSpeciesIds() if name not in ruled]
        self._positions = np.array([model.getFloatingSpeciesIds().index(name) for name in self.species], np.int32)
        self._initial = model.getFloatingSpeciesConcentrations(self._positions)
        if rtol:
            self.runner.integrator.relative_tolerance, self.runner.integrator.absolute_tolerance = rtol, 1e-4 * rtol
        # Its absolute tolerance applies to amounts, which are tiny in a tiny compartment.
        self.scale = np.max(self._initial, initial=0) or 1.0
        amount = self.scale * np.min(model.getCompartmentVolumes())
        self.runner.integrator.absolute_tolerance = np.min(self.runner.integrator.absolute_tolerance) * min(
            1, amount or 1
        )

    @classmethod
    def from_antimony(cls, text, horizon):
        import antimony

        antimony.loadAntimonyString(text)
        return cls(antimony.getSBMLString(antimony.getMainModuleName()), horizon)

    def limits(self, model_of_ours, exogenous, count, run=None):
        """The seconds taken, and the concentrations of `species` at the horizon for the first draws, or else NaN."""
        import jgscm

        model, run = self.runner.model, run or (lambda: self.runner.simulate(0, self.horizon, 2))
        exogenous = {name: values[:count] for name, values in exogenous.items()}
        if self._assigned:  # the peer is spared the work of evaluating them
            first = jgscm.simulate(model_of_ours, [0.0], exogenous).values
            exogenous |= {f"{name}(0)": np.asarray(first[name][:, 0], float) for name in self._assigned}

        def columns(ids, suffix=""):
            names = {name.replace(".", "_"): name for name in exogenous}
            names |= {name.removesuffix("(0)"): name for name in exogenous if not suffix}
            found = {i: exogenous[names[id_ + suffix]][:count] for i, id_ in enumerate(ids) if id_ + suffix in names}
            return np.array(list(found), np.int32), np.array(list(found.values())).reshape(len(found), count).T.copy()

        parameters, rates = columns(model.getGlobalParameterIds())
        boundary, held = columns(model.getBoundarySpeciesIds(), "(0)")
        varied, amounts = columns(self.species, "(0)")
        species, starts = self._positions, np.tile(self._initial, (count, 1))
        starts[:, varied] = amounts
        ends = np.full_like(starts, np.nan)
        began = time.process_time()
        for draw in range(count):
            if self._resets:
                self.runner.reset()
                for name, dose in self._clamp.items():
                    self.runner[f"[{name}]"] = dose
            if len(parameters):
                model.setGlobalParameterValues(parameters, rates[draw])
            if len(boundary):
                model.setBoundarySpeciesConcentrations(boundary, held[draw])
            model.setFloatingSpeciesConcentrations(species, starts[draw])
            try:
                run()
            except RuntimeError:
                continue
            ends[draw] = model.getFloatingSpeciesConcentrations(species)
        return time.process_time() - began, ends


def _hold(model, name):
    model.getSpecies(name).setBoundaryCondition(True)
    model.removeRuleByVariable(name)
    for event in model.getListOfEvents():
        event.removeEventAssignment(name)


def differences(solution, peer, expected):
    """Each draw's largest relative difference from the peer's values."""
    found = np.stack([solution.values[name][: len(expected)] for name in peer.species], axis=1)
    return np.max(abs(found - expected) / (abs(expected) + 1e-3 * peer.scale), axis=1)
