"""The `pgm-hlc` command. It imports a subcommand's runner only when called, so that `--help` is instant."""

import argparse
import gc
import io
import os
import shlex
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from pgm_hlc.support.alerts import LeftOutWarning
from pgm_hlc.support.options import options_spelled

from ..extras import MissingExtraError
from ..tables.spelling import tidy
from .plugins import plugged_in

Flags = argparse._ActionsContainer  # a parser, or a group of its flags

# What a shell reports for a process that these signals end.
_INTERRUPTED = 130
_PIPE_CLOSED = 141

# The flags that are not spelled like the library's arguments.
_FLAGS = {
    "sample_weight": "--weight",
    "weights": "--weight",
    "Sample": "--weight",
    "groups": "--siblings",
    "cardinalities": "--classes",
    "LatentTreeSearch": "pgm-hlc learn",
    "families": "--family",
    "waves": "--wave",
    "over": "--invariance",
    "names": "--classes",
    "mapping": "--latents",
    "n_draws": "--draws",
    "n_classes": "--classes",
    "n_replicates": "--replicates",
}


class _OneColumn(argparse.Action):
    """Stores a column, and refuses a second one, which would silently replace the first. `const` is the advice."""

    def __call__(
        self, parser: argparse.ArgumentParser, args: argparse.Namespace, values: Any, flag: str | None = None
    ) -> None:
        columns = {*([values] if isinstance(values, str) else values), getattr(args, self.dest)} - {None}
        if len(columns) > 1:
            parser.error(f"{flag} takes one column. {self.const or 'Combine several into one first.'}")
        setattr(args, self.dest, columns.pop())


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A console may lack some of the labels' characters.
    try:
        with warnings.catch_warnings(), options_spelled(_as_flag):
            warnings.showwarning = _show_warning
            warnings.filterwarnings("ignore", category=FutureWarning, module="pgmpy")
            warnings.filterwarnings("ignore", category=LeftOutWarning)  # Each command says what it read.
            run = _load_runner(args.command, owns_process=argv is None)
            with plugged_in(getattr(args, "plugin", ())):
                run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes again on exit, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else error)
    except MemoryError:
        return _fail("Out of memory. Use fewer classes, columns or rows.")
    except (MissingExtraError, ValueError) as error:
        return _fail(error)
    return 0


def build_parser() -> argparse.ArgumentParser:
    """Each subcommand is run by `run` in the module of its name under `commands`."""
    parser = argparse.ArgumentParser(prog="pgm-hlc", description="Latent class and latent tree models for tables.")
    commands = parser.add_subparsers(dest="command", required=True)

    inspect = commands.add_parser("inspect", help="show a table's columns, and propose a codebook for reading it")
    _add_data(inspect)
    _add_choice_of_columns(inspect)
    _add_weights(inspect)
    _add_auxiliary(inspect, "in a later fit")
    _add_grouping(inspect)
    inspect.add_argument("--out", type=Path, metavar="FILE.toml", help="write the proposed codebook here")

    learn = commands.add_parser("learn", help="learn the latents and the tree from a table, and print the tree")
    _add_data(learn)
    _add_fitting_options(learn)
    _add_auxiliary(learn, "in the report's second step")
    _add_equal_variances(learn)
    learn.add_argument("--criterion", choices=["bic", "aic", "holdout"], default="bic", help="the score (default: bic)")
    learn.add_argument("--max-states", type=_at_least(1), metavar="K", help="the most states of a latent")
    learn.add_argument("--start", type=Path, metavar="FILE", help="start from this edge list or saved model")
    learn.set_defaults(two_step=True)  # A search has no covariates of its own.
    _add_list(learn, "--without", "OPTION", "what a saved --start should lose, such as weight or family")
    _add_sets(learn, "--siblings", "COLUMN", "columns that must share a parent")
    learn.add_argument(
        "--group",
        nargs="+",  # so that a list gets the advice, and not the parser's "unrecognized arguments"
        action=_OneColumn,
        const="For columns that must share a parent, write --siblings.",
        type=tidy,
        metavar="COLUMN",
        help="one column by which the class sizes differ, in a last fit of the learned tree",
    )
    learn.add_argument("--time-limit", type=float, metavar="SECONDS", help="then keep the best model so far")

    fit = commands.add_parser("fit", help="fit a latent class model or a given tree, and print a summary")
    _add_data(fit)
    shape = fit.add_mutually_exclusive_group(required=True)
    shape.add_argument("--classes", type=_classes, metavar="K", help="fit one latent with K classes, or compare 1..8")
    shape.add_argument("--tree", type=Path, metavar="FILE", help="fit the tree of an edge list or a saved model")
    _add_fitting_options(fit)
    _add_auxiliary(fit, "as part of the model")
    _add_declarations(fit.add_argument_group("kinds of model"))
    _add_growth(fit.add_argument_group("growth curves"))

    predict = commands.add_parser("predict", help="write each row's classes and their probabilities as CSV")
    _add_rows_in_and_out(predict)

    impute = commands.add_parser("impute", help="write a table as CSV, with its gaps filled by a saved model")
    _add_rows_in_and_out(impute)
    filling = impute.add_mutually_exclusive_group()
    filling.add_argument("--means", action="store_true", help="give the mean wherever the answers are numbers")
    filling.add_argument("--draws", type=_at_least(1), metavar="N", help="draw N completed tables instead")
    impute.add_argument("--seed", type=_at_least(0), metavar="N", help="seeds the draws (default: 0)")

    rename = commands.add_parser("rename", help="show a saved model's classes, and name or reorder them")
    _add_model_file(rename)
    _add_list(rename, "--classes", "NAME", "a name for each class, in their present order")
    _add_list(rename, "--order", "CLASS", "all classes in their new order, by their new names if they get any")
    rename.add_argument("--latent", type=tidy, metavar="NAME", help="whose classes, if the model has several latents")
    _add_list(rename, "--latents", "OLD NEW", "new names for latents")
    rename.add_argument("--out", type=Path, metavar="MODEL.json", help="save the new model, which may replace MODEL")

    score = commands.add_parser("score", help="print a saved model's log-likelihood and BIC on a table")
    _add_model(score)
    _add_data(score)
    _add_saved_weights(score)

    report = commands.add_parser(
        "report", help="write a saved model's verdict, tables and figures as a page or a workbook"
    )
    _add_model(report)
    _add_data(report)
    _add_saved_weights(report, "covariates", "outcomes")
    _add_auxiliary(report, "in a second step")
    _add_report_options(report)

    study = commands.add_parser("study", help="repeat Wang and Zhang's (2006) study of local maxima")
    study.add_argument(
        "--out", type=Path, default="study", metavar="FOLDER", help="write here, or resume from here (default: study)"
    )
    study.add_argument("--quick", action="store_true", help="run a small version, in under a minute")
    study.add_argument("--strategies", action="store_true", help="also compare other strategies at equal cost")
    study.add_argument("--seed", type=_at_least(0), default=0, metavar="N", help="seeds every draw (default: 0)")
    _add_jobs(study)

    for command in inspect, learn, fit, predict, impute, rename, score, report:
        command.add_argument(
            "--plugin",
            type=Path,
            action="append",
            default=[],
            metavar="FILE.py",
            help="run this file first, which registers a family of your own",
        )
    return parser


def _load_runner(command: str, owns_process: bool) -> Callable[[argparse.Namespace], None]:
    # Modules are never garbage, and searching them for it takes a quarter of a short command's time.
    if owns_process:
        gc.disable()
    run: Callable[[argparse.Namespace], None] = import_module(f".commands.{command}", __package__).run
    if owns_process:
        gc.freeze()
        gc.enable()
    return run


def _add_rows_in_and_out(parser: argparse.ArgumentParser) -> None:
    _add_model(parser)
    _add_data(parser)
    _add_list(parser, "--keep", "COLUMN", "columns to copy to the output, such as an identifier")
    _add_column(parser, "--weight", "for a multilevel model, how many times each row counts (default: as in its fit)")
    parser.add_argument("--without", nargs=1, default=[], choices=["weight"], help="count each row once")
    parser.set_defaults(weight_type=None)
    parser.add_argument("--out", type=Path, metavar="FILE.csv", help="write here instead of to standard output")


def _add_model_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a saved model: .json, .bif or another of pgmpy's")
    _add_name_prefix(parser)
    parser.add_argument("--state-prefix", default="", metavar="TEXT", help="take this off the states of its columns")


def _add_model(parser: argparse.ArgumentParser) -> None:
    _add_model_file(parser)
    parser.add_argument(
        "--unseen", choices=["error", "gap"], default="error", help="what a label that it lacks is (default: error)"
    )


def _add_name_prefix(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name-prefix", default="", metavar="TEXT", help="take this off a model file's column names")


def _add_data(parser: argparse.ArgumentParser) -> None:
    files = "a text, Excel, Parquet, SPSS, Stata, SAS, R, ARFF or .data file"
    parser.add_argument("data", metavar="DATA", help=f"{files}, or a bundled data set such as 'election'")
    parser.add_argument(
        "--codebook", type=Path, metavar="FILE.toml", help="how to read DATA; other options override it"
    )
    _add_list(parser, "--missing", "CODE", "more codes for a gap, besides an empty cell, NA and ?")
    _add_list(parser, "--not-missing", "CODE", "answers that look like a gap, such as NA, N/A or -99")
    parser.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook that has several tables")
    _add_list(parser, "--skip-rows", "ROW", "rows to leave out, numbered as in a spreadsheet", _at_least(1))
    parser.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="a text file's decimal mark: . or ,")
    parser.add_argument("--encoding", metavar="NAME", help="that of the file's text, such as cp1251 or shift_jis")
    parser.add_argument("--separator", type=_separator, metavar="MARK", help="that of a text file, such as ; or tab")
    parser.add_argument("--header-rows", type=int, choices=[0, 1, 2], metavar="N", help="0, 1 or 2 rows of header")
    parser.add_argument("--empty-rows", choices=["answers", "gaps"], help="whether an empty row ticked nothing")


def _add_weights(parser: argparse.ArgumentParser) -> None:
    _add_column(parser, "--weight", "the column that says how many times each row counts")
    parser.add_argument(
        "--weight-type",
        choices=["frequency", "sampling"],
        help="needed with --weight, unless the file is a table of frequencies",
    )
    _add_column(parser, "--strata", "each row's stratum in a survey's design")
    _add_column(parser, "--clusters", "each row's primary sampling unit, which affects errors and not the model")


def _add_saved_weights(parser: argparse.ArgumentParser, *other_roles: str) -> None:
    _add_weights(parser)
    parser.add_argument(
        "--without",
        nargs="+",
        action="extend",
        default=[],
        choices=["weight", "strata", "clusters", *other_roles],
        help="what not to take from the model, the codebook or DATA",
    )
    parser.set_defaults(ignore=[])


def _add_auxiliary(parser: argparse.ArgumentParser, use: str) -> None:
    _add_list(
        parser, "--covariates", "TERM", f"columns, or a formula such as 'age * C(sex)', that predict the classes {use}"
    )
    _add_list(parser, "--outcomes", "COLUMN", "columns for a report to compare between the classes")


def _add_report_options(parser: argparse.ArgumentParser) -> None:
    _add_list(parser, "--adjust-for", "TERM", "columns or a formula to adjust the outcomes for")
    parser.add_argument("--latent", type=tidy, metavar="NAME", help="that of the covariates, outcomes and --classes")
    parser.add_argument(
        "--classes", type=_classes, metavar="1..K", help="compare these (default for a workbook: 1 to one more)"
    )
    parser.add_argument("--replicates", type=_at_least(0), metavar="N", help="of their bootstrap tests (default: 99)")
    parser.add_argument("--seed", type=_at_least(0), default=0, metavar="N", help="seeds both (default: 0)")
    _add_invariance(parser)
    parser.add_argument("--intervals", action=argparse.BooleanOptionalAction, help="give intervals (default: yes)")
    parser.add_argument(
        "--out",
        type=Path,
        action="append",
        required=True,
        metavar="FILE",
        help="a .html page or a .xlsx workbook; repeat for both",
    )


def _add_declarations(parser: Flags) -> None:
    _add_equal_variances(parser)
    _add_sets(parser, "--dependent", "COLUMN", "columns whose associations, or covariances, all classes share")
    _add_sets(parser, "--joint", "COLUMN", "columns with a joint table, or their own covariances, in each class")
    parser.add_argument(
        "--structures",
        nargs="*",
        action="extend",
        type=int,
        choices=range(1, 7),
        metavar="N",
        help="compare these of tidyLPA's six models of variances and covariances (default: all)",
    )
    _add_sets(parser, "--tied", "NODE", "columns or latents that share their parameters")
    _add_grouping(parser)
    _add_list(parser, "--varying", "COLUMN", "columns whose profiles differ by group too")
    parser.add_argument("--upper-classes", type=_classes, metavar="K", help="the classes of clusters, or a range")
    _add_sets(parser, "--covariates-of", ("LATENT", "TERM"), "a formula for one latent")
    _add_sets(parser, "--direct-effects", ("COLUMN", "TERM"), "covariates that act on a column, alike in all classes")
    _add_sets(parser, "--direct-effects-by-class", ("COLUMN", "TERM"), "the same, with slopes for each class")
    parser.add_argument("--two-step", action="store_true", help="fit without --covariates, and keep them for a report")
    _add_sets(parser, "--wave", "COLUMN", "one wave's columns, or with --tree its latent; repeat it for each wave")
    parser.add_argument(
        "--same-items",
        action=argparse.BooleanOptionalAction,
        help="whether a class answers alike in all waves (default: it does)",
    )
    parser.add_argument("--same-transitions", action="store_true", help="one transition table for all steps")
    _add_list(parser, "--without", "OPTION", "what a saved --tree should lose, such as group, direct-effects or weight")
    _add_invariance(parser)


def _add_growth(parser: Flags) -> None:
    """No flag has a default of its own, so that a saved curve keeps the settings that are not given."""
    _add_sets(parser, "--growth", "COLUMN", "the waves of a measure that follows a curve over time in each class")
    _add_list(parser, "--times", "TIME", "a number for each wave, or a column for each (default: 0 1 2 ...)")
    parser.add_argument("--degree", type=_at_least(0), metavar="N", help="that of the curve (default: 1, a line)")
    parser.add_argument(
        "--random-effects",
        type=_at_least(0),
        metavar="N",
        help="how many growth factors vary within a class: 2 for the intercept and the slope (default: 0)",
    )
    _add_list(parser, "--growth-covariates", "TERM", "columns or a formula that act on every growth factor")
    switches = {
        "--covariance-by-class": "each class has its own covariance matrix of the random effects",
        "--residuals-by-class": "each class has its own residual variances",
        "--equal-residuals": "all waves share one residual variance",
        "--slopes-by-class": "each class has its own slopes on --growth-covariates",
    }
    for flag, description in switches.items():
        parser.add_argument(flag, action=argparse.BooleanOptionalAction, help=f"whether {description} (default: no)")


def _add_invariance(parser: Flags) -> None:
    description = "test whether the profiles differ between groups or waves"
    parser.add_argument("--invariance", nargs="?", choices=["groups", "waves"], const=True, help=description)


def _add_equal_variances(parser: Flags) -> None:
    parser.add_argument(
        "--equal-variances",
        nargs="*",
        type=tidy,
        metavar="COLUMN",
        help="Gaussian columns whose variances, but not covariances, all classes share (default: all such columns)",
    )


def _add_grouping(parser: Flags) -> None:
    _add_column(parser, "--group", "the column by which the class sizes differ")
    _add_column(parser, "--nested-in", "each row's cluster in a multilevel model")


def _add_choice_of_columns(parser: argparse.ArgumentParser) -> None:
    _add_list(parser, "--columns", "COLUMN", "the columns to model: names, wildcards such as 'Q1_*', or Q1..Q9")
    _add_list(parser, "--ignore", "COLUMN", "columns to leave out, given in the same ways")
    parser.add_argument(
        "--order", nargs="+", action="append", default=[], metavar="ANSWER", help="the answers of a scale, in order"
    )
    families = "categorical, ordinal, gaussian, poisson or a plugin's: for the columns that follow, or else for all"
    _add_sets(parser, "--family", ("FAMILY", "COLUMN"), families)


def _add_fitting_options(parser: argparse.ArgumentParser) -> None:
    _add_choice_of_columns(parser)
    _add_weights(parser)
    _add_name_prefix(parser)
    parser.add_argument("--effort", type=float, default=1.0, metavar="X", help="scales the search's work (default: 1)")
    _add_jobs(parser)
    parser.add_argument("--seed", type=_at_least(0), default=0, metavar="N", help="seeds the starts (default: 0)")
    parser.add_argument("--out", type=Path, metavar="MODEL.json", help="save the fitted model, as .json or .bif")
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help="write a report, as a .html page or a .xlsx workbook"
    )


def _add_column(parser: Flags, flag: str, description: str) -> None:
    parser.add_argument(flag, action=_OneColumn, type=tidy, metavar="COLUMN", help=description)


def _add_jobs(parser: Flags) -> None:
    parser.add_argument("--jobs", type=_at_least(1), default=-1, metavar="N", help="threads (default: one per core)")


def _add_list(parser: Flags, flag: str, metavar: str, description: str, read: Callable[[str], object] = tidy) -> None:
    parser.add_argument(flag, nargs="+", action="extend", default=[], type=read, metavar=metavar, help=description)


def _add_sets(parser: Flags, flag: str, metavar: str | tuple[str, str], description: str) -> None:
    """A flag that may be repeated, each time with a list of its own."""
    parser.add_argument(flag, nargs="+", action="append", default=[], type=tidy, metavar=metavar, help=description)


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"must be a whole number of at least {least}, not {text!r}")
        return int(text)

    return whole_number


def _separator(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def _classes(text: str) -> int | range:
    first, dots, last = text.partition("..")
    if not dots:
        return _at_least(1)(text)
    if not (first.isdecimal() and last.isdecimal() and 1 <= int(first) < int(last)):
        raise argparse.ArgumentTypeError(f"a range must rise from at least 1, as 1..8 does, not {text!r}")
    return range(int(first), int(last) + 1)


def _as_flag(argument: str, value: object) -> str:
    flag = _FLAGS.get(argument, f"--{argument.replace('_', '-')}")
    if isinstance(value, range):
        value = f"{value[0]}..{value[-1]}"
    values = [] if value is None or value is True else value if isinstance(value, list) else [value]
    return f"{flag} {shlex.join(map(str, values))}".strip()


def _show_warning(message: Warning | str, *_where: object, **_more: object) -> None:
    print("pgm-hlc: warning:", *str(message).split(), file=sys.stderr)


def _fail(message: object) -> int:
    print(f"pgm-hlc: error: {message}", file=sys.stderr)
    return 1
