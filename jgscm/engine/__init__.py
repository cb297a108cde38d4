"""The verbs `solve`, `sample` and `simulate`, and their verdicts."""
