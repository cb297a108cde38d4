"""`jgscm fit`."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import jgscm
from jgscm.cli import options, table_options
from jgscm.cli.computing import check_outputs, computing, save_picture
from jgscm.cli.terminal import Exit, print_json, print_lines
from jgscm.data.destination import TABLES, replacing

if TYPE_CHECKING:
    from jgscm.fitting.report import EquilibriumFit


def fit(
    model: Annotated[Path, Argument(metavar="MODEL", help="A PEtab problem (.yaml), or an SBML or Antimony model.")],
    data: Annotated[
        list[Path] | None,
        Argument(
            metavar="[DATA]...",
            help="For a model: .csv, .tsv, .xlsx or .parquet tables with a row for each equilibrium. Columns are "
            "named by variables, by do(S) for a dose that S was held at, and by set(k) for a value that was changed.",
        ),
    ] = None,
    free: Annotated[
        list[str] | None, Option("--free", metavar="NAMES", help="What to estimate. The default is all rates.")
    ] = None,
    set_: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a fixed value, or where a search starts.")
    ] = None,
    bounds: Annotated[
        list[str] | None, Option("--bounds", metavar="NAME=LOW:HIGH", help="Limit an estimate, as in k1=0.1:10.")
    ] = None,
    noise: Annotated[
        Literal["normal", "lognormal"] | None, Option("--noise", help="The measurement noise. The default is normal.")
    ] = None,
    starts: Annotated[int | None, Option("--starts", min=1, help="The number of starts of the search.")] = None,
    random_starts: Annotated[
        bool, Option("--random-starts", help="For PEtab: start from random values only, not from the nominal ones.")
    ] = False,
    seed: Annotated[int, Option("--seed", min=0, max=2**32 - 1, help="The seed of the random starts.")] = 0,
    header: table_options.Header = None,
    decimal: table_options.Decimal = None,
    encoding: table_options.Encoding = "utf-8",
    sheet: table_options.Sheet = None,
    output: Annotated[
        Path | None,
        Option(
            "-o", "--output", metavar="FILE", help="Write the estimates as .parquet, .csv, or .json for jgscm.load."
        ),
    ] = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
) -> int:
    """Estimate parameters from measured equilibria.

    \b
    Examples:
      jgscm fit problem.yaml
      jgscm fit model.xml data.csv --free k1,k2 --noise lognormal
    """
    is_petab = model.suffix.lower() in (".yaml", ".yml")
    misplaced = {"DATA": data, "--free": free, "--set": set_, "--bounds": bounds, "--noise": noise}
    for name in (name for name, given in misplaced.items() if given and is_petab):
        raise ValueError(f"A PEtab problem states all of its own settings, so leave out {name}.")
    if not is_petab and (random_starts or not data):
        raise ValueError(
            "--random-starts is for PEtab problems." if data else "Give the data too: jgscm fit model.xml data.csv."
        )
    check_outputs([model, *(data or ())], output, (*TABLES, ".json"), plot)
    settings: dict[str, Any] = {"key": seed} | ({} if starts is None else {"starts": starts})
    with computing(model, None, None) as step:
        facts: dict[str, float] = {}
        if is_petab:
            problem = jgscm.read_petab(model)
            found = problem.fit(from_nominal=not random_starts, progress=step, **settings)
            if not any(map(math.isnan, problem.nominal.values())):
                facts["negative log-likelihood at the nominal values"] = problem.negative_log_likelihood()
        else:
            settings["noise"] = jgscm.LogNormalNoise() if noise == "lognormal" else None
            layout = {"header": header, "decimal": decimal, "encoding": encoding, "sheet": sheet}
            found = _fit_tables(model, data or [], layout, free, set_, bounds or [], settings, step)
        if output:
            _save(found, output)
        if plot:
            save_picture(jgscm.plot.estimates(found), plot)
    facts["negative log-likelihood"] = -found.log_likelihood
    if as_json:
        print_json(_document(found, facts))
    else:
        print_lines([f"{name.capitalize()}: {value:.7f}" for name, value in facts.items()] + repr(found).splitlines())
    return Exit.OK if found.converged else Exit.NONE_SOLVED


def _fit_tables(
    path: Path,
    tables: list[Path],
    layout: dict[str, Any],
    free: list[str] | None,
    set_: list[str] | None,
    bounds: list[str],
    settings: dict[str, Any],
    step: Callable[[str], None],
) -> Any:
    from jgscm.cli.experiment import Experiment, exogenous_name
    from jgscm.cli.fit_data import read_settings

    experiment = Experiment.read(path, None, set_)
    if experiment.count > 1:
        raise ValueError("A fit takes one value for each --set. For values that differ by row, add a column set(NAME).")
    model, names = experiment.model, experiment.names(free)
    data = [setting for table in tables for setting in read_settings(table, model, **layout)]
    limits = {exogenous_name(model, text.rpartition("=")[0]): _ends(text) for text in bounds}
    names = names and [exogenous_name(model, name) for name in names]
    return jgscm.fit(model, data, names, bounds=limits, progress=step, **settings)


def _ends(text: str) -> tuple[float | None, float | None]:
    try:
        lower, upper = text.rpartition("=")[2].split(":")
        return float(lower) if lower else None, float(upper) if upper else None
    except ValueError:
        raise ValueError(f"Cannot read --bounds {text!r}: write NAME=LOW:HIGH, as in k1=0.1:10 or k1=0:.") from None


def _save(found: "EquilibriumFit", path: Path) -> None:
    if path.suffix.lower() == ".json":
        jgscm.save(found, path)
        return
    table = found.to_pandas().reset_index()
    with replacing(path) as scratch:
        (table.to_csv if path.suffix.lower() == ".csv" else table.to_parquet)(scratch, index=False)


def _document(found: "EquilibriumFit", facts: dict[str, float]) -> dict[str, Any]:
    def finite(numbers: Any) -> dict[str, float | None]:
        return {str(name): float(x) if math.isfinite(x) else None for name, x in numbers.items()}

    report, keys = found.identifiability, ("nominal_negative_log_likelihood", "negative_log_likelihood")
    return {
        **finite(dict(zip(keys[-len(facts) :], facts.values(), strict=True)) | {"bic": found.bic}),
        "rows": int(found.rows),
        "converged": found.converged,
        "parameters": {name: finite(row) for name, row in found.to_pandas().iterrows()},
        "unidentified": report.unidentified,
        "combinations": {name: finite(estimate._asdict()) for name, estimate in report.combinations.items()},
        "weak": report.weak,
        "at_bounds": report.at_bounds,
    }
