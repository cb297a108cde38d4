"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ModelFile = Annotated[
    Path, Argument(metavar="MODEL", help="An Antimony file (.ant, .antimony, .txt) or an SBML file, gzipped or not.")
]
Do = Annotated[
    list[str] | None,
    Option(
        "--do",
        metavar="NAME=VALUE",
        help="Hold a variable at a dose, or at each of a list: S=1, S=0.5,1,2 or S=START:STOP:COUNT. "
        "Repeat it for more variables; lists give every combination.",
    ),
]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Change a parameter or a variable's initial value. Written like --do."),
]
Only = Annotated[
    list[str] | None, Option("--only", metavar="NAMES", help="Keep only these variables, as in --only S,P.")
]
Output = Annotated[
    Path | None, Option("-o", "--output", metavar="FILE", help="Write all values to a .parquet or .csv file.")
]
Plot = Annotated[Path | None, Option("--plot", metavar="FILE", help="Draw the result in a .png, .pdf or .svg file.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of text.")]
MaxSteps = Annotated[int, Option("--max-steps", min=1, help="The steps after which a draw is UNDECIDED.")]
Vary = Annotated[
    float | None,
    Option(
        "--vary",
        metavar="SPREAD",
        help="Multiply rates and initial amounts by exp(SPREAD * N(0, 1)). Volumes, exponents and zeros stay.",
    ),
]
VaryOnly = Annotated[
    list[str] | None, Option("--vary-only", metavar="NAMES", help="Vary just these, as in --vary-only k1,S.")
]
Seed = Annotated[int, Option("--seed", min=0, max=2**32 - 1, help="The same seed gives the same draws.")]
Exogenous = Annotated[bool, Option("--exogenous", help="Add the varied values to the output file.")]
