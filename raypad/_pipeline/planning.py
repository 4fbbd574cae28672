"""Before anything is scored: freeze the datasets, fingerprint the models, and refuse what is wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from raypad._datasets import tables
from raypad._images.perturbations import parse_steps
from raypad._models.folder import Model, open_model
from raypad._models.protocol import Profile
from raypad._models.sources.registry import registry_address
from raypad._pipeline.options import ModelOptions
from raypad._pipeline.plan import Plan, skip_if_unusable
from raypad._reduction.compare import for_development
from raypad._reduction.label_join import open_labels
from raypad._reduction.repeats import Repeats, repeated_filenames
from raypad._reduction.request import Request, request_from
from raypad._reduction.scores import parts_of
from raypad._reporting.tracking import tracker_for
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.console import counted, some
from raypad._runtime.names import expanded, named, per_model, require_models
from raypad._runtime.workers import InProcess, Workers
from raypad._scoring.profiles import settle_profile
from raypad._store.fingerprints import ResolvedModel, remembered_digest
from raypad._store.image_columns import IMAGE_COLUMNS
from raypad._store.image_index import ImageIndex, unknown_units
from raypad._store.image_rows import load_rows
from raypad._store.imported_modules import with_changed_modules
from raypad._store.layout import Store, open_store
from raypad._store.plan import Dataset, Unit, WasReadBefore, plan_dataset
from raypad._store.runs import new_run_name
from raypad._store.score_tables import stored_column_name
from raypad._store.table_folders import retrying
from raypad.errors import InputError

# Each dataset's prefixes, by its name.
Locations = Mapping[str, Sequence[str]]


def make_plan(
    options: ModelOptions,
    locations: Locations,
    cluster: Cluster,
    *,
    strict: bool,
    writable: bool = True,
    unlabelled: Sequence[Dataset] = (),
    stored_profile: Profile | None = None,
    was_read_before: WasReadBefore | None = None,
) -> Plan:
    """A dry run's plan is not `writable`. The last two arguments are for a run that follows earlier ones.

    What the options leave open then follows the `stored_profile`, and new shards may still be on their way.
    The `unlabelled` datasets are only to be scored. The caller has planned them, and they need none of the columns.
    """
    folders = _model_folders(options)
    if options.reencode and not options.submission:
        raise InputError("--reencode changes only what a --submission is given. For your own models, use --perturb.")
    request = request_from(options, list(folders))
    require_models(options.baseline, [*folders, *request.fused_models], "--baseline")
    tracker = tracker_for(options, files.output(options.out)) if writable else None

    _refuse_store_inside_input(options.out, folders, locations)
    store = open_store(options.out, writable=writable)
    labels = open_labels(options.labels, options._labels_reading())
    dev_labels = open_labels(options.dev_labels, options._labels_reading())

    opened = _open_models(folders, store, registry_address(options.tracking_uri, store.uri), strict=strict)
    planner = _DatasetPlanner(options, store, cluster, was_read_before)
    datasets, bad_datasets = planner.plan_all(locations, request, labels, strict=strict)
    datasets += unlabelled
    if not opened.models:
        raise InputError("None of the models can be used, for the reasons above.")
    if not datasets:
        raise InputError("None of the datasets can be used, for the reasons above.")
    development = planner.plan_development(locations, request, dev_labels or labels)
    _name_unused_options(options, request, [*datasets, development], [labels, dev_labels])

    profile = settle_profile(options, cluster, stored_profile)
    return Plan(
        run=new_run_name(),
        options=options,
        strict=strict,
        store=store,
        tracker=tracker,
        request=request,
        datasets=datasets,
        development=development,
        labels=labels,
        dev_labels=dev_labels,
        profile=profile,
        models={name: _resolve(model, profile, options, store) for name, model in opened.models.items()},
        bad_models=opened.bad_models,
        bad_submissions=opened.bad_submissions,
        bad_datasets=bad_datasets,
    )


@dataclass(frozen=True)
class _ModelFolder:
    """`config_file` is the `model.yaml` that `--describe` gives a submission in place of its own."""

    uri: str
    is_submission: bool
    config_file: str | None


@dataclass(frozen=True)
class _OpenedModels:
    """By name: the models that could be opened, and why the others could not."""

    models: dict[str, Model] = field(default_factory=dict)
    bad_models: dict[str, str] = field(default_factory=dict)
    bad_submissions: dict[str, str] = field(default_factory=dict)


def _model_folders(options: ModelOptions) -> dict[str, _ModelFolder]:
    """What `--model` and `--submission` name, with their globs expanded."""
    own_models = expanded(options.model, "model.yaml")
    uris = named([*own_models, *expanded(options.submission)])
    if not uris:
        raise InputError("Give --model or --submission: a model to evaluate.")
    submissions = list(uris)[len(own_models) :]
    config_files = per_model(options.describe, submissions, "--describe")

    folders = {}
    for name, uri in uris.items():
        config_file = config_files[name][0] if config_files.get(name) else None
        folders[name] = _ModelFolder(uri, is_submission=name in submissions, config_file=config_file)
    return folders


def _refuse_store_inside_input(out: str, folders: Mapping[str, _ModelFolder], locations: Locations) -> None:
    inputs = [folder.uri for folder in folders.values()]
    inputs += [uri for uris in locations.values() for uri in uris]
    for uri in inputs:
        if f"{files.output(out)}/".startswith(f"{uri}/"):
            raise InputError(f"--out lies inside {files.redacted(uri)}, which it would change. Put it elsewhere.")


def _open_models(
    folders: Mapping[str, _ModelFolder], store: Store, tracking_uri: str | None, *, strict: bool
) -> _OpenedModels:
    def open_one(name: str) -> Model | InputError:
        folder = folders[name]
        digest = partial(remembered_digest, store)
        try:
            return open_model(
                name,
                folder.uri,
                digest,
                trusted=not folder.is_submission,
                described=folder.config_file,
                tracking_uri=tracking_uri,
            )
        except InputError as error:
            return error

    # On object storage, each takes a dozen requests in a row.
    outcomes = dict(zip(folders, files.in_threads(open_one, folders, threads=8), strict=True))
    opened = _OpenedModels()
    for name, outcome in outcomes.items():
        # One team's bad folder does not stop a competition. A wrong path is the organiser's own mistake.
        if folders[name].is_submission and len(folders) > 1 and _exists(folders[name].uri):
            guard = skip_if_unusable(name, opened.bad_submissions, strict=False)
        else:
            guard = skip_if_unusable(name, opened.bad_models, strict=strict)
        with guard:
            if isinstance(outcome, InputError):
                raise outcome
            if any(file.uri == store.marker for file in outcome.contents.listed_files.values()):
                raise InputError(f"--out lies inside the folder of {name}, which it would change. Put it elsewhere.")
            opened.models[name] = outcome
    return opened


def _exists(uri: str) -> bool:
    return bool(files.stat(uri) or files.list_files(uri, follow=False))


def _resolve(model: Model, profile: Profile, options: ModelOptions, store: Store) -> ResolvedModel:
    if not model.trusted:
        # A sandbox may lack a compiler, and that must not cost a team its result.
        profile = replace(profile, compiled=False)
    resolved = ResolvedModel(model, model.config.within(profile), options._limits(trusted=model.trusted))
    if options.reencode and not model.trusted:
        resolved = replace(resolved, reencoding=parse_steps(options.reencode))
    return with_changed_modules(store, resolved)


@dataclass(frozen=True)
class _DatasetPlanner:
    """Cuts datasets into units, and checks that each has the columns that the run needs and no filename twice."""

    options: ModelOptions
    store: Store
    cluster: Cluster
    was_read_before: WasReadBefore | None

    def plan_all(
        self, locations: Locations, request: Request, labels: tables.Source | None, *, strict: bool
    ) -> tuple[list[Dataset], dict[str, str]]:
        """The datasets that can be used, and by name why the others cannot."""
        datasets = []
        bad_datasets: dict[str, str] = {}
        for name, uris in locations.items():
            with skip_if_unusable(name, bad_datasets, strict=strict):
                datasets.append(self._plan(name, uris, request, labels))
        return datasets, bad_datasets

    def plan_development(self, locations: Locations, request: Request, labels: tables.Source | None) -> Dataset | None:
        """`--dev` is the name of one of the datasets, or else a location."""
        dev = self.options.dev
        if not dev:
            return None
        request = for_development(request, self.options.dev_where)
        if dev in locations:
            return self._plan(dev, locations[dev], request, labels)
        ((name, uri),) = named([dev]).items()
        return self._plan(name, [uri], request, labels)

    def _plan(self, name: str, uris: Sequence[str], request: Request, labels: tables.Source | None) -> Dataset:
        dataset = plan_dataset(name, uris, self.options._renames(), self.store, was_read_before=self.was_read_before)
        _require_columns(dataset, request, labels)
        for uri, units in dataset.prefixes.items():
            self._refuse_repeated_filenames(uri, units)
        return dataset

    def _refuse_repeated_filenames(self, uri: str, units: Sequence[Unit]) -> None:
        """The store remembers a prefix that passed, until its shards change."""
        # Filenames that raypad makes up, or takes from a folder's name, are not in the shard.
        units = [unit for unit in units if unit.columns["filename"] in unit.shard.types]
        if not units:
            return
        location = files.redacted(uri)
        state = files.fingerprint([(unit.id, unit.columns["filename"]) for unit in units])
        memo = self.store.recall("unique", location)
        if memo and memo.get("state") == state:
            return

        count, names = retrying(partial(self._repeated_filenames, units))
        if count:
            raise InputError(
                f"{location} has {counted(count, 'filename')} more than once: {some(names, count)}. "
                "Remove the repeated rows, or ingest each delivery with its own --prefix."
            )
        self.store.remember("unique", location, record={"state": state})

    def _repeated_filenames(self, units: Sequence[Unit]) -> Repeats:
        """Only the shards that the index lacks are opened."""
        index = ImageIndex(self.store).tables()
        unknown_shards = {unit.shard.name: unit for unit in unknown_units(units, index)}
        known = [unit for unit in units if unit.shard.name not in unknown_shards]
        rows = sum(unit.rows for unit in units)
        workers = self._workers(rows, len(unknown_shards))
        parts = parts_of([_whole_shard(unit) for unit in unknown_shards.values()], ["filename"], workers)
        if known:
            parts += load_rows(known, ["filename"], index, workers).buckets
        return repeated_filenames(parts, rows, workers)

    def _workers(self, rows: int, shard_count: int) -> Workers:
        """Planning needs no Ray and no worker node, unless there are too many filenames for one process."""
        if self.options.engine == "local" or self.options.executor == "local":
            return InProcess()
        return self.cluster.workers("auto", rows, shard_count)


def _name_unused_options(
    options: ModelOptions, request: Request, datasets: Sequence[Dataset | None], labels: Sequence[tables.Source | None]
) -> None:
    shards = [unit.shard for dataset in datasets if dataset for unit in dataset.units]
    written = {name for shard in shards for name in (*shard.types, *shard.partitions)}
    tables.name_unused_options(options, labels, roles=[*request.wanted, "image", "quad"], other_columns=written)


def _require_columns(dataset: Dataset, request: Request, labels: tables.Source | None) -> None:
    label_columns = labels.columns if labels else []
    if "label" not in label_columns:
        for unit in dataset.units:
            tables.require_columns(["label"], unit.columns, files.redacted(unit.shard.file.uri))
    dataset_columns = [stored_column_name(name) for name in dataset.columns]
    request.require(dict.fromkeys([*dataset_columns, *label_columns, *IMAGE_COLUMNS]), dataset.location)


def _whole_shard(unit: Unit) -> tables.Piece:
    rows = sum(group_rows for group_rows, _ in unit.shard.groups)
    return tables.Piece(unit.shard.file, "parquet", rows, unit.columns)
