"""Runs one peer on tables saved by `discovery.py`. It needs only NumPy and that peer, so it may have its own Python."""

import contextlib
import io
import pickle
import sys
import time
import warnings

import numpy as np


def from_endpoints(graph):
    """causal-learn has −1 at [i, j] for a tail at i."""
    return graph.graph == -1


def prepare(name):
    """A function from the tables and their targets to an adjacency matrix. Imports are not timed."""
    if name == "flop":
        from flopsearch import flop

        return lambda tables, _: flop(tables[0], 2.0, restarts=20) != 0
    if name == "PC":
        from causallearn.search.ConstraintBased.PC import pc

        return lambda tables, _: from_endpoints(pc(tables[0], 0.01, show_progress=False).G)
    if name == "GES":
        from causallearn.search.ScoreBased.GES import ges

        return lambda tables, _: from_endpoints(ges(tables[0], lambda_value=1.0)["G"])
    if name == "BOSS":
        from causallearn.search.PermutationBased.BOSS import boss

        return lambda tables, _: from_endpoints(boss(tables[0], parameters={"lambda_value": 1.0}, verbose=False))
    if name == "GRaSP":
        from causallearn.search.PermutationBased.GRaSP import grasp

        return lambda tables, _: from_endpoints(grasp(tables[0], parameters={"lambda_value": 1.0}, verbose=False))
    if name == "GIES":
        import gies
        from gies.scores.gauss_int_l0_pen import GaussIntL0Pen

        def run(tables, targets):
            return gies.fit(GaussIntL0Pen(tables, targets, lmbda=np.log(sum(map(len, tables)))))[0] != 0

        return run
    from lingam import DirectLiNGAM

    return lambda tables, _: DirectLiNGAM().fit(tables[0]).adjacency_matrix_.T != 0


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run, arguments = prepare(sys.argv[1]), pickle.load(sys.stdin.buffer)
    tables = [np.frombuffer(table).reshape(-1, arguments["columns"]).copy() for table in arguments["tables"]]
    began = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        adjacency = run(tables, arguments["targets"])
    pickle.dump((time.process_time() - began, np.argwhere(adjacency).tolist()), sys.stdout.buffer)
