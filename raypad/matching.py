"""`raypad matching`: verification, identification and the zoo, from comparison scores."""

from dataclasses import replace
from functools import partial

from raypad._datasets import tables
from raypad._matching import comparisons, outputs
from raypad._matching.enrolment import failure_to_enrol
from raypad._matching.options import MatchOptions
from raypad._matching.verification import verify
from raypad._matching.whole_system import read_cards
from raypad._pipeline.publishing import publish_run, recorded_config, timestamp
from raypad._reduction.request import request_from
from raypad._reporting.tracking import tracker_for
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.names import named
from raypad._runtime.options import Location, Many, RateOptions, RecordOptions, SliceOptions, option
from raypad._store.fingerprints import versions
from raypad._store.layout import open_store
from raypad._store.runs import new_run_name
from raypad.errors import InputError
from raypad.matching_results import MatchingRun

__all__ = ["MatchingConfig", "matching"]


class MatchingConfig(RecordOptions, MatchOptions):
    """Evaluate a face matcher by ISO/IEC 19795-1. A match is score >= threshold."""

    scores: Many[Location] = option(
        (), "[NAME=]SCORES", "A matcher's table of probe_subject, reference_subject and score."
    )
    genuine: Location | None = option(None, "FILE", "In place of a table: genuine scores, one to a line.")
    impostor: Location | None = option(None, "FILE", "With it: impostor scores.")
    out: Location | None = option(None, "STORE", "Keep the run here, with its report, and track it.")
    name: str = option("comparisons", "TEXT", "What to call the dataset.")


def matching(config: MatchingConfig) -> MatchingRun:
    """Without `out`, nothing is stored or tracked."""
    if bool(config.genuine) != bool(config.impostor) or bool(config.scores) == bool(config.genuine):
        raise InputError("Give either SCORES, or both --genuine FILE and --impostor FILE.")
    renames, higher = config._renames(), config._as_pad()
    sources = {model: tables.open_source(uri, renames) for model, uri in named(config.scores, are_files=True).items()}
    lists = [comparisons.open_list(location, renames) for location in (config.genuine, config.impostor) if location]
    shared = config.model_dump(include=set(SliceOptions.model_fields) - {"label_map"})
    asked = request_from(RateOptions(**shared), list(sources) or ["matcher"])
    # Rows are selected as they are read, so that every part of the evaluation sees the same ones.
    request = replace(
        asked, where={}, questions=replace(asked.questions, aps=(*asked.questions.aps, *config._aps().values()))
    )
    fte = failure_to_enrol(config.enrolment, renames) if config.enrolment else None
    cards = read_cards(config.pad, config) if config.pad else None
    tracker = tracker_for(config, files.output(config.out)) if config.out else None
    store = open_store(config.out) if config.out else None

    with Cluster(config.address) as cluster:
        largest = max([*sources.values(), *lists], key=lambda source: source.rows)
        workers = cluster.workers(config.engine, largest.rows, len(largest.pieces))
        compared = [
            comparisons.from_table(model, config.name, each, higher, asked, workers) for model, each in sources.items()
        ]
        compared += [comparisons.from_lists("matcher", config.name, lists, higher, asked, workers)] if lists else []
        systems = [verify(scores, config, request, fte, cards, workers) for scores in compared]

    run = MatchingRun(
        run=new_run_name(),
        results=[each.result for each in systems],
        created=timestamp(),
        versions=versions(),
        config=recorded_config(config),
    )
    if store:
        publish_run(
            run,
            store,
            tracker,
            private_files=outputs.user_tables(systems),
            reports={"report.html": partial(outputs.render_report, run, systems)},
            log=partial(outputs.log_results, run),
        )
    return run
