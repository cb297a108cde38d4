"""The authors' package `cstrees` 1.3.1, run in its own environment. It answers each line of JSON with another."""

import contextlib
import json
import random
import sys
import time

import cstrees.cstree as ct
import cstrees.learning as ctl
import cstrees.scoring as sc
import numpy as np
import pandas as pd
from causallearn.search.ConstraintBased.PC import pc


def exported(tree, known):
    """The arguments of `jgscm.CStree`."""
    names = list(map(str, tree.labels))
    levels = {name: tree.stages[level - 1] for level, name in enumerate(names)}

    def context(stage):
        return {names[at]: int(value) for at, value in enumerate(stage.list_repr) if not isinstance(value, set)}

    return {
        "categories": dict.fromkeys(names, 2),
        "contexts": {name: list(map(context, stages)) for name, stages in levels.items()},
        "probabilities": {name: [list(s.probs) for s in stages] for name, stages in levels.items()} if known else None,
    }


def draw(size):
    tree = ct.sample_cstree([2] * size, max_cvars=2, prob_cvar=0.5, prop_nonsingleton=1)
    tree.sample_stage_parameters(1.0)
    return {"tree": exported(tree, True)}


def learn(names, rows):
    """The steps of its documentation. The first row of its tables holds the numbers of categories."""
    frame = pd.DataFrame([[2] * len(names), *rows], columns=names)
    began = time.process_time()
    screen = pc(frame[1:].values, 0.05, "gsq", node_names=frame.columns, show_progress=False)
    candidates = ctl.causallearn_graph_to_posscvars(screen, labels=frame.columns)
    table, contexts, _ = sc.order_score_tables(frame, max_cvars=2, alpha_tot=1.0, method="BDeu", poss_cvars=candidates)
    orders, scores = ctl.gibbs_order_sampler(5000, table)
    tree = ctl._optimal_cstree_given_order(orders[scores.index(max(scores))], contexts)
    return {"seconds": time.process_time() - began, "tree": exported(tree, False)}


print(json.dumps({"seconds": time.process_time()}), flush=True)
for line in sys.stdin:
    task, seed, arguments = json.loads(line)
    random.seed(seed)
    np.random.seed(seed)
    with contextlib.redirect_stdout(sys.stderr):
        answer = {"draw": draw, "learn": learn}[task](*arguments)
    print(json.dumps(answer), flush=True)
