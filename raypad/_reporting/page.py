"""The report as one HTML file that needs no network, and is complete without its script."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import jinja2

import raypad
from raypad._metrics.keys import OVERALL
from raypad._reporting import (
    changes,
    crop_table,
    examples,
    folds,
    formatting,
    notes,
    opening,
    picker,
    plots,
    robustness,
    summaries,
    svg_attributes,
    tables,
    trends,
    weak_spots,
)
from raypad._reporting.glossary import Glossary
from raypad._reporting.lead import lead_of
from raypad._reporting.leaderboard import Entry, Leaderboard
from raypad._reporting.report_table import Field
from raypad.results import Run

if TYPE_CHECKING:  # It brings the readers of datasets and models.
    from raypad._reporting.thumbnails import Thumbnails

# The parts of a complete report that only its author knows: their keys in the config, and their headings.
_STATEMENT_HEADINGS = {
    "system": "System tested",
    "evaluation_type": "Type of evaluation",
    "design": "Design",
    "environment": "Environment",
    "crew_size": "Crew size",
    "demographics": "Demographics",
    "transaction_policy": "Transaction policy",
    "deviations": "Deviations",
}

_HEAT_STEPS = 10


def render(
    leaderboards: Sequence[Leaderboard],
    *,
    axes: plots.Axes = "normal",
    statement: Mapping[str, Any] | None = None,
    thumbnails: "Thumbnails | None" = None,
    public: bool = False,
) -> bytes:
    """The report of PAD runs. `statement` overrides what the runs' own `report:` sections say."""
    entries: list[Entry] = []
    for leaderboard in leaderboards:
        entries += leaderboard.entries
    runs_by_name = {entry.run.run: entry.run for entry in entries}
    runs = [runs_by_name[name] for name in sorted(runs_by_name)]
    return filled(
        "report.html",
        _statement_of(runs, entries, statement or {}),
        leaderboards=leaderboards,
        runs=runs,
        fold_tables=folds.fold_tables(entries),
        axes=axes,
        thumbnails=thumbnails,
        public=public,
        names_images=any(entry.detail.worst for entry in entries),
        OVERALL=OVERALL,
        MOST_SLICES=plots.MOST_SLICES,
        changes=changes,
        crop_table=crop_table,
        folds=folds,
        formatting=formatting,
        lead_of=lead_of,
        notes=notes,
        opening=opening,
        plots=plots,
        robustness=robustness,
        summaries=summaries,
        tables=tables,
        trends=trends,
        examples=examples,
        picker=picker,
        weak_spots=weak_spots,
    )


def _statement_of(runs: Sequence[Run], entries: Sequence[Entry], overrides: Mapping[str, Any]) -> dict[str, str]:
    models = dict.fromkeys(entry.name for entry in entries)
    statement = {"system": ", ".join(models)}
    for run in runs:
        statement |= run.config.get("report", {})
    statement |= overrides
    datasets = dict.fromkeys(entry.result.dataset for entry in entries)
    subject = f"{formatting.listed(list(models))} on {formatting.listed(list(datasets))}"
    statement["title"] = statement.get("title") or subject
    return statement


def filled(template: str, statement: Mapping[str, str], **values: Any) -> bytes:
    """A page that extends `page.html`. `statement` is a `report:` section that has a title."""
    by_heading = {heading: statement.get(key) for key, heading in _STATEMENT_HEADINGS.items()}
    values |= {"title": statement["title"], "statement": by_heading, "glossary": Glossary(template)}
    return _templates().get_template(template).render(values).encode()


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("raypad._reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
        bytecode_cache=_compiled_templates(),
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "svg_path": svg_attributes.path,
        "count_steps": svg_attributes.count_steps,
        "svg_readings": svg_attributes.readings,
        "explained": _explained,
        "breakdown_name": formatting.breakdown_name,
        "header_hint": formatting.header_hint,
        "cell_classes": _cell_classes,
        "script_hash": _script_hash,
        "percent": formatting.percent,
        "resampling": formatting.resampling,
        "thousands": "{:,}".format,
    }
    return environment


def _compiled_templates() -> jinja2.BytecodeCache | None:
    """Compiling the templates takes twice as long as filling them. Jinja keeps them in a private temporary folder."""
    try:
        return jinja2.FileSystemBytecodeCache(pattern=f"raypad-{raypad.__version__}-%s.cache")
    except (OSError, RuntimeError):  # It cannot make that folder, or someone else owns it.
        return None


@jinja2.pass_context
def _explained(context: jinja2.runtime.Context, prose: str) -> str:
    glossary: Glossary = context["glossary"]
    return glossary.explained(prose)


def _cell_classes(field: Field) -> str:
    """The steps of shading are finer at the low end, where a good detector's errors are."""
    classes = []
    if field.span > 1:
        classes.append("absent")
    if field.strong:
        classes.append("strong")
    if field.heat:
        classes.append(f"heat{min(int(_HEAT_STEPS * field.heat**0.5), _HEAT_STEPS - 1)}")
    return " ".join(classes)


def _script_hash(script: str) -> str:
    """What the content security policy names, so that the browser runs this script and no other."""
    digest = hashlib.sha256(script.encode()).digest()
    return f"sha256-{base64.b64encode(digest).decode()}"
