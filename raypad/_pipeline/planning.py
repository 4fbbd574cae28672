"""Before anything is scored: freeze the datasets, fingerprint the models, and refuse what is wrong."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

from raypad._datasets import tables
from raypad._models.folder import open_model
from raypad._models.protocol import Profile
from raypad._reduction.compare import for_development
from raypad._reduction.label_join import open_labels, repeated_filenames
from raypad._reduction.request import Request, request_from
from raypad._reduction.scores import parts_of
from raypad._reporting.tracking import Tracker, tracker_for
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.console import counted, say, some
from raypad._runtime.names import expanded, named, per_model, require_models
from raypad._runtime.options import Location, Many, RunOptions, Share, option
from raypad._runtime.workers import Workers
from raypad._scoring.options import ScoringOptions
from raypad._scoring.stage import settle_profile
from raypad._scoring.tasks import Backlog, backlog
from raypad._store import fingerprints
from raypad._store.fingerprints import ResolvedModel
from raypad._store.layout import Store, open_store
from raypad._store.plan import Dataset, Unit, WasWhole, plan_dataset
from raypad._store.runs import new_run_name
from raypad._store.score_tables import stored_column_name
from raypad._store.usage import record_usage
from raypad.errors import InputError


class ModelOptions(RunOptions, ScoringOptions):
    """What every command that scores images takes."""

    model: Many[Location] = option((), "[NAME=]FOLDER", "A model of your own: a folder with model.yaml, or a glob.")
    submission: Many[Location] = option((), "[NAME=]FOLDER", "A stranger's folder or zip. It always runs confined.")
    describe: Many[Location] = option((), "[NAME=]FILE", "A model.yaml to use for a submission, in place of its own.")
    out: Location = option(..., "STORE", "Where score tables and runs go: a path or a URI.")
    dev: Location | None = option(None, "DATASET", "Choose thresholds on this set, and carry them over.")
    max_failures: Share = option(0.01, "RATE", "Exit 3 if a model fails on a larger share of the images.")
    max_drift: Share = option(0.01, "RATE", "Exit 3 if fast mode changes the verdict on a larger share of a sample.")


@dataclass(frozen=True)
class Plan:
    """Unless it is `strict`, a bad model or dataset is set aside with its reason, and the rest go on."""

    run: str
    options: ModelOptions
    strict: bool
    store: Store
    tracker: Tracker | None
    request: Request
    datasets: Sequence[Dataset]
    development: Dataset | None
    labels: tables.Source | None
    dev_labels: tables.Source | None
    profile: Profile
    models: Mapping[str, ResolvedModel]
    bad_models: Mapping[str, str]
    bad_submissions: Mapping[str, str]
    bad_datasets: dict[str, str]

    @cached_property
    def units(self) -> list[Unit]:
        datasets = [*self.datasets, *filter(None, [self.development])]
        return list({unit.fingerprint: unit for dataset in datasets for unit in dataset.units}.values())

    @property
    def secrets(self) -> list[str]:
        """The local paths that no submission may see, wherever they lie."""
        places = [uri for dataset in (*self.datasets, self.development) if dataset for uri in dataset.prefixes]
        places += [table.location for table in (self.labels, self.dev_labels) if table]
        places += [self.store.uri, *(resolved.model.location for resolved in self.models.values())]
        return list(filter(files.is_local, places))

    @cached_property
    def references(self) -> dict[str, ResolvedModel]:
        """By name, the models that fast mode could move, as they are run on the `sample`."""
        return {name: each.reference for name, each in self.models.items() if each.reference.profile != each.profile}

    @cached_property
    def drift_sample(self) -> list[Unit]:
        return [head for dataset in self.datasets for head in dataset.drift_sample] if self.references else []

    @cached_property
    def runners(self) -> dict[str, ResolvedModel]:
        """The models and their references, by fingerprint."""
        return {each.fingerprint: each for each in (*self.models.values(), *self.references.values())}

    @cached_property
    def state(self) -> str:
        """A fingerprint of all that was found: with the same options, the same state gives the same results."""
        return files.fingerprint(
            {each.name: each.fingerprint for each in (*self.datasets, self.development) if each},
            {name: resolved.fingerprint for name, resolved in self.models.items()},
            [table and table.fingerprint for table in (self.labels, self.dev_labels)],
            self.bad_models,
            self.bad_submissions,
            self.bad_datasets,
        )

    def workers(self, cluster: Cluster) -> Workers:
        rows, tables = max(each.rows for each in self.datasets), len(self.units) * len(self.models)
        return cluster.workers(self.options.engine, rows, tables)

    def begin(self, pinned: str | None = None) -> dict[str, Backlog]:
        """Claim the run's tables against pruning, then see which of them are missing."""
        record_usage(self.store, self.run, self.runners, [*self.units, *self.drift_sample], self.datasets, pinned)
        return self.backlogs()

    def backlogs(self, *, audit: bool = False) -> dict[str, Backlog]:
        """By model fingerprint."""
        retry = self.options.retry_failed and not audit
        return {
            resolved.fingerprint: backlog(self.store, resolved, units, audit=audit, retry=retry)
            for candidates, units in ((self.models, self.units), (self.references, self.drift_sample))
            for resolved in candidates.values()
        }


@dataclass(frozen=True)
class Pending:
    """How many of a dataset's images a model would score, and why."""

    model: str
    dataset: str
    images: int
    total: int
    reason: str


@contextmanager
def set_aside(name: str, reasons: dict[str, str], strict: bool) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        # A damaged score table is no fault of the dataset, and is mended further up.
        if strict or (isinstance(error, files.DamagedError) and error.uri.endswith(".arrow")):
            raise
        say(f"Leaving out {name}. {error}")
        reasons[name] = str(error)


def make_plan(
    options: ModelOptions,
    locations: Mapping[str, Sequence[str]],
    cluster: Cluster,
    *,
    strict: bool,
    writable: bool = True,
    kept: Profile | None = None,
    patient: WasWhole | None = None,
) -> Plan:
    """`locations` gives each dataset's prefixes, and `kept` the profile of earlier runs."""
    own = expanded(options.model, "model.yaml")
    folders = named([*own, *expanded(options.submission)])
    if not folders:
        raise InputError("Give --model or --submission: the folder of a model to evaluate.")
    described = per_model(options.describe, list(folders)[len(own) :], "--describe")
    require_models(options.baseline, list(folders), "--baseline")
    request, renames = request_from(options, list(folders)), options._renames()
    tracker = tracker_for(options, files.output(options.out)) if writable else None
    for uri in (*folders.values(), *(uri for uris in locations.values() for uri in uris)):
        if f"{files.output(options.out)}/".startswith(f"{uri}/"):
            raise InputError(f"--out lies inside {files.redacted(uri)}, which it would change. Put it elsewhere.")
    store = open_store(options.out, writable=writable)
    labels, dev_labels = (open_labels(table, renames) for table in (options.labels, options.dev_labels))

    models, bad_models, bad_submissions = {}, dict[str, str](), dict[str, str]()
    for name, uri in folders.items():
        # One team's bad folder does not stop a competition. A wrong path is the organiser's own mistake.
        sent = name in described and len(folders) > 1 and bool(files.stat(uri) or files.list_files(uri, follow=False))
        with set_aside(name, bad_submissions if sent else bad_models, strict and not sent):
            digest, file = partial(fingerprints.remembered_digest, store), next(iter(described.get(name, ())), None)
            models[name] = open_model(name, uri, digest, trusted=name not in described, described=file)

    def checked(name: str, uris: Sequence[str], request: Request, labels: tables.Source | None) -> Dataset:
        dataset = plan_dataset(name, uris, renames, store, patient=patient)
        if not (labels and "label" in labels.columns):
            for unit in dataset.units:
                tables.require_columns(["label"], unit.columns, files.redacted(unit.shard.file.uri))
        request.require(
            [*map(stored_column_name, dataset.columns), *(labels.columns if labels else ())], dataset.location
        )
        for uri, units in dataset.prefixes.items():
            _refuse_repeats(uri, units, store, cluster, options)
        return dataset

    datasets, bad_datasets = [], dict[str, str]()
    for name, uris in locations.items():
        with set_aside(name, bad_datasets, strict):
            datasets.append(checked(name, uris, request, labels))
    if not models or not datasets:
        raise InputError(f"None of the {'datasets' if models else 'models'} can be used, for the reasons above.")
    development = None
    if options.dev:
        name, uri = next(iter(named([options.dev]).items()))
        name, uris = (options.dev, locations[options.dev]) if options.dev in locations else (name, [uri])
        development = checked(name, uris, for_development(request, options.dev_where), dev_labels or labels)

    profile = settle_profile(options, cluster, kept)
    candidates = {}
    for name, model in models.items():
        # A sandbox may lack a compiler, and that must not cost a team its result.
        reaching = model.config.within(profile if model.trusted else replace(profile, compiled=False))
        candidates[name] = ResolvedModel(model, reaching, options._limits(trusted=model.trusted))
    return Plan(
        new_run_name(), options, strict, store, tracker, request, datasets, development, labels, dev_labels, profile,
        candidates, bad_models, bad_submissions, bad_datasets,
    )  # fmt: skip


def _refuse_repeats(uri: str, units: Sequence[Unit], store: Store, cluster: Cluster, options: RunOptions) -> None:
    listed = {unit.shard.name: unit for unit in units if unit.columns["filename"] in unit.shard.types}
    state = files.fingerprint([(unit.fingerprint, unit.columns["filename"]) for unit in units])
    if not listed or (store.recall("unique", files.redacted(uri)) or {}).get("state") == state:
        return
    pieces = [
        tables.Piece(unit.shard.file, "parquet", sum(rows for rows, _ in unit.shard.groups), unit.columns)
        for unit in listed.values()
    ]
    rows = sum(piece.rows for piece in pieces)
    workers = cluster.workers(options.engine, rows, len(pieces))
    count, names = repeated_filenames(parts_of(pieces, ["filename"], workers), rows, workers)
    if count:
        raise InputError(
            f"{files.redacted(uri)} has {counted(count, 'filename')} more than once: {some(names, count)}. "
            "Remove the repeated rows, or ingest each delivery with its own --prefix."
        )
    store.remember("unique", files.redacted(uri), record={"state": state})


def pending(plan: Plan) -> list[Pending]:
    backlogs, found = plan.backlogs(), []
    for name, resolved in plan.models.items():
        left = backlogs[resolved.fingerprint]
        for dataset in {each.name: each for each in (*plan.datasets, plan.development) if each}.values():
            todo = [unit for unit in dataset.units if left.images[unit.fingerprint]]
            unscored = {unit.shard.file.uri for unit in todo if unit.fingerprint not in left.tables}
            reasons = [f"{counted(len(unscored), 'shard')} new, replaced or unfinished"] * bool(unscored)
            reasons += ["failed images are tried again"] * any(unit.fingerprint in left.tables for unit in todo)
            reason = fingerprints.why_unknown(plan.store, resolved) or " and ".join(reasons) or "all are in the store"
            images = sum(left.images[unit.fingerprint] for unit in todo)
            found.append(Pending(name, dataset.name, images, dataset.rows, reason))
    return found
