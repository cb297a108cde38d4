"""A small PEtab problem with each supported feature."""

import antimony

MODEL = """
compartment cell = 2; substanceOnly species A in cell; species B in cell
A -> B; k * A - cell * B
A = 3; B = 0.5; k = 1
"""
TABLES = {
    "parameters": """
        parameterId | parameterScale | lowerBound | upperBound | nominalValue | estimate | objectivePriorType
        k           | log10          | 0.01       | 100        | 1.5          | 1        |
        scale       | lin            | 0.1        | 10         | 2            | 1        |
        sigma       | log            | 0.001      | 1          | 0.1          | 1        |
        start       | log10          | 0.1        | 100        | 5            | 1        |
        floor       | lin            |            |            | 0.1          | 0        |
    """,
    "conditions": """
        conditionId | k   | A
        plain       | NaN |
        fast        | 4   |
        pushed      | 4   | start
        refilled    |     | start
    """,
    "observables": """
        observableId | observableFormula | noiseFormula | observableTransformation | noiseDistribution
        amount | A | floor + 0.05 * amount | |
        signal | observableParameter1_signal * B + observableParameter2_signal | noiseParameter1_signal | log10 | normal
    """,
    "measurements": """
        observableId | preequilibrationConditionId | simulationConditionId | measurement | time | observableParameters | noiseParameters
        amount |      | plain    | 1.3 | inf |         |
        amount |      | plain    | 1.4 | inf |         |
        signal |      | plain    | 4.1 | inf | scale;0 | sigma
        amount |      | pushed   | 1.1 | inf |         |
        amount | fast | refilled | 2.4 | inf |         |
        signal |      | plain    | 4.3 | inf | scale;0 | sigma
        signal |      | pushed   | 3.8 | inf | 2;0.25  | sigma
    """,  # noqa: E501
}
PROBLEM = """
format_version: 1
parameter_file: parameters.tsv
problems:
- sbml_files: [model.xml]
  condition_files: [conditions.tsv]
  observable_files: [observables.tsv]
  measurement_files: [measurements.tsv]
"""


def write(folder):
    """Returns the path of the YAML file."""
    antimony.clearPreviousLoads()
    assert antimony.loadAntimonyString(MODEL) >= 0
    (folder / "model.xml").write_text(antimony.getSBMLString(antimony.getMainModuleName()))
    for name, text in TABLES.items():
        lines = ["\t".join(map(str.strip, line.split("|"))) for line in text.strip().splitlines()]
        (folder / f"{name}.tsv").write_text("\n".join(lines) + "\n")
    (folder / "problem.yaml").write_text(PROBLEM)
    return folder / "problem.yaml"
