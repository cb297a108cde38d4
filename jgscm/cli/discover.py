"""`jgscm discover`."""

import inspect
import reprlib
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import jgscm
from jgscm.cli import options, table_options
from jgscm.cli.computing import check_outputs
from jgscm.cli.table_options import METHODS
from jgscm.cli.terminal import progress, tell

_GRAPHS = (".json", ".dot", ".csv")

Names = list[str] | None


def discover(
    data: Annotated[
        list[Path],
        Argument(metavar="DATA...", help="A .csv, .tsv (gzipped or not), .xlsx or .parquet table, or one a setting."),
    ],
    method: Annotated[
        str, Option("--method", metavar="NAME", help=f"One of {', '.join(METHODS)}, in any letter case.")
    ] = METHODS[0],
    penalty: Annotated[float | None, Option("--penalty", help="Of the BIC. A larger one gives fewer edges.")] = None,
    alpha: Annotated[float | None, Option("--alpha", help="The level of tests. A larger one keeps more edges.")] = None,
    seed: Annotated[int, Option("--seed", min=0, max=2**32 - 1, help="For the methods that search at random.")] = 0,
    only: options.Only = None,
    drop: Annotated[Names, Option("--drop", metavar="NAMES", help="Leave these columns out.")] = None,
    drop_missing: Annotated[bool, Option("--drop-missing", help="Leave out the rows that have an empty cell.")] = False,
    categorical: Annotated[bool, Option("--categorical", help="Take all columns as categories.")] = False,
    numeric: Annotated[
        bool, Option("--numeric", help="Take whole numbers as measurements, and leave out columns of text.")
    ] = False,
    condition: Annotated[
        str | None, Option("--condition", metavar="COLUMN", help="The column that labels each row's setting.")
    ] = None,
    targets: Annotated[
        Names,
        Option(
            "--targets",
            metavar="KEY=NAMES",
            help="What was acted on in a file, under a label of --condition, or where a column of flags is 1. "
            "Write KEY= for nothing and KEY=? for unknown. Repeatable.",
        ),
    ] = None,
    soft: Annotated[bool, Option("--soft", help="The interventions leave their targets' causes in place.")] = False,
    require: Annotated[Names, Option("--require", metavar="CAUSE,EFFECT", help="An edge that is known.")] = None,
    forbid: Annotated[Names, Option("--forbid", metavar="CAUSE,EFFECT", help="An edge that is ruled out.")] = None,
    tier: Annotated[
        Names, Option("--tier", metavar="NAMES", help="Repeat it, earliest first. No edge points to an earlier tier.")
    ] = None,
    header: table_options.Header = None,
    decimal: table_options.Decimal = None,
    encoding: table_options.Encoding = "utf-8",
    sheet: table_options.Sheet = None,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="FILE", help="Write .json for jgscm.load, .dot, or an adjacency .csv."),
    ] = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
) -> None:
    """Learn a causal graph from tables.

    \b
    Examples:
      jgscm discover data.csv --plot graph.png
      jgscm discover control.csv knockout.csv --targets knockout.csv=raf -o graph.json
    """
    if categorical and numeric:
        raise ValueError("Give --categorical or --numeric, not both.")
    check_outputs(data, output, _GRAPHS, plot)
    with warnings.catch_warnings(record=True) as doubts:
        with progress() as step:
            step("Reading the data")
            from jgscm.cli import graph_report
            from jgscm.data.settings import Dataset

            known = jgscm.Knowledge(
                [_edge("--require", text) for text in require or ()],
                [_edge("--forbid", text) for text in forbid or ()],
                [table_options.names([text]) for text in tier or ()],
            )
            search = _method(method, seed, known if require or forbid or tier else None, penalty=penalty, alpha=alpha)
            tables = jgscm.read_table(
                data,
                columns=only and table_options.names(only),
                drop=table_options.names(drop or ()),
                drop_missing=drop_missing and not numeric,
                categorical=categorical,
                condition=condition,
                targets=_targets(targets or []),
                kind="soft" if soft else "hard",
                header=header,
                decimal=decimal,
                encoding=encoding,
                sheet=sheet,
            )
            dataset = Dataset.of(_measurements(tables, drop_missing) if numeric else tables)
        if soft and all(setting.targets == () for setting in dataset.settings):
            raise ValueError("--soft needs interventions. Give them with --targets or --condition.")
        found = jgscm.discover(dataset, search)  # which shows its own progress
    for doubt in doubts:
        tell(table_options.in_command_words(str(doubt.message)))
    graph_report.deliver(found, dataset, type(search).__name__, output, plot, as_json)


def _method(typed: str, seed: int, knowledge: Any, **settings: float | None) -> Any:
    name = {name.lower(): name for name in METHODS}.get(typed.lower().replace("-", "").replace("_", ""))
    if name is None:
        raise ValueError(f"There is no method {typed!r}. Choose from {', '.join(METHODS)}.")
    kind = getattr(jgscm.discovery, name)
    accepted = inspect.signature(kind).parameters
    given = {key: value for key, value in settings.items() if value is not None}
    for key in (key for key in given if key not in accepted):
        raise ValueError(f"--{key} does not apply to {name}. Leave it out, or choose another --method.")
    return kind(**given, **({"seed": seed} if "seed" in accepted else {}), knowledge=knowledge)


def _edge(option: str, text: str) -> tuple[str, str]:
    ends = table_options.names([text])
    if len(ends) != 2:
        raise ValueError(f"Cannot read {option} {text!r}: write CAUSE,EFFECT.")
    return ends[0], ends[1]


def _targets(texts: list[str]) -> dict[str, list[str] | None]:
    targets = {}
    for text in texts:
        key, _, names = text.rpartition("=")
        if not key.strip() or key in targets:
            raise ValueError(f"Cannot read --targets {text!r}: write KEY=NAMES, once for each key, as in drug=a,b.")
        targets[key] = None if names.strip() == "?" else table_options.names([names])
    return targets


def _measurements(settings: list[Any], drop_missing: bool) -> list[Any]:
    """The settings with their numbers as doubles, and without their other columns, whose gaps must cost no rows."""
    import pandas as pd

    words = {name for x in settings for name in x.table.names if x.table[name].dtype.kind not in "iuf"}
    for name in sorted(words):
        # A stray word among whole numbers must not take their column away unnoticed.
        cells = pd.concat([x.table[name] for x in settings if name in x.table.names]).dropna().astype(str)
        is_number = cells.str.fullmatch(r"[-+]?[\d.,]*\d")
        if 0.5 < is_number.mean() < 1:
            raise ValueError(
                f"Column {name!r} has {cells[~is_number].iloc[0]!r} among numbers. Mend it, or use --drop."
            )
    if words:
        tell(f"Left out, since they hold no numbers: {reprlib.repr(sorted(words))[1:-1]}.")
    kept = []
    for setting in settings:
        frame = pd.DataFrame({name: setting.table[name] for name in setting.table.names if name not in words})
        kept.append(
            jgscm.Setting((frame.dropna() if drop_missing else frame).astype(float), setting.targets, setting.kind)
        )
    return kept
