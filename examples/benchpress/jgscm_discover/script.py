"""Benchpress's entry to `jgscm.discover`. Snakemake provides the object `snakemake`."""

import dataclasses
import time
from pathlib import Path

import jgscm
from jgscm.data import read_benchpress


def main(job):
    wildcards = dict(job.wildcards.items())
    method = getattr(jgscm.discovery, wildcards["method"])
    taken = {field.name for field in dataclasses.fields(method)}
    options = {
        name: convert(wildcards[name])
        for name, convert in {"penalty": float, "alpha": float, "restarts": int}.items()
        if name in taken and wildcards.get(name, "None") not in ("None", "null")
    }
    data = read_benchpress(job.input["data"], wildcards.get("interventions", "hard"))
    began = time.perf_counter()
    graph = jgscm.discover(data, method(**options)).graph
    Path(job.output["time"]).write_text(f"{time.perf_counter() - began}\n")
    Path(job.output["ntests"]).write_text("None\n")
    # The format has no circles or double arrowheads: o-> becomes directed, and o-o and <-> undirected.
    jgscm.Graph.from_numpy(graph.to_numpy(), graph.nodes).to_csv(job.output["adjmat"])


main(globals()["snakemake"])
