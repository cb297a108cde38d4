"""Which variables feed which, directly or through others."""

from jgscm.numerics.expressions import Graph, Node, bits
from jgscm.numerics.program import Program


def downstream_program(supports: list[int]) -> Program:
    """From positive marks on some variables to positive marks on them and on all that they feed.

    `supports[i]` has a bit for each variable that the rate of variable i reads.
    """
    sources = [support | 1 << i for i, support in enumerate(supports)]
    for middle in range(len(sources)):  # Warshall's transitive closure, a row at a time
        through = sources[middle]
        sources = [reach | through if reach >> middle & 1 else reach for reach in sources]
    # Variables with the same sources feed each other. Those with fewer come first.
    clusters: dict[int, list[int]] = {}
    for i in sorted(range(len(sources)), key=lambda i: sources[i].bit_count()):
        clusters.setdefault(sources[i], []).append(i)
    graph = Graph()
    marks = graph.inputs(len(sources))
    reached: dict[int, Node] = {}
    for cluster, members in clusters.items():
        reached[cluster] = graph.sum(marks[i] for i in members)
        for parent in dict.fromkeys(sources[j] for i in members for j in bits(supports[i]) if sources[j] != cluster):
            reached[cluster] = reached[cluster].apply("max", reached[parent])
    return Program([marks], [[reached[cluster] for cluster in sources]])
