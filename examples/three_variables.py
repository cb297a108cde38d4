"""Exercise 4 of Solus's talk: the staged trees and LDAGs of all CStree models on three binary variables.

Up to the names of the variables there are 16 trees, which this draws side by side, with what each says.

Usage: python examples/three_variables.py
"""

import io

import numpy as np
from matplotlib import image

import jgscm
from jgscm.cstree import all_cstrees

events = {"rain": ["no", "yes"], "hose": ["off", "on"], "lawn": ["dry", "wet"]}
trees = list(all_cstrees(events))
models = []
for tree in trees:
    if not any(map(tree.is_equivalent, models)):
        models.append(tree)
plain = [tree for tree in models if tree.minimal_contexts() == [{}]]
print(
    f"{len(trees)} CStrees in all orders give {len(models)} different models, of which {len(plain)} are those of DAGs."
)


def pixels(figure, width):
    """The figure in the middle of a white panel."""
    buffer = io.BytesIO()
    figure.savefig(buffer, dpi=80)
    buffer.seek(0)
    picture = image.imread(buffer)
    gaps = np.subtract((340, width, 4), picture.shape)
    return np.pad(picture, [(gap // 2, gap - gap // 2) for gap in gaps], constant_values=1)


panels = []
for number, tree in enumerate((tree for tree in trees if tree.order == tuple(events)), 1):
    print(f"{number:2}. {'; '.join(map(str, tree.independences())) or 'nothing is independent'}")
    staged = jgscm.plot.staged_tree(tree, title=f"Tree {number}")
    panels.append(np.hstack([pixels(staged, 480), pixels(jgscm.plot.ldag(tree), 260)]))
image.imsave("three_variables.png", np.vstack([np.hstack(pair) for pair in zip(panels[:8], panels[8:], strict=True)]))
print("Saved three_variables.png")
