"""What a run will do, fixed before anything is scored."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from raypad._datasets.tables import Source
from raypad._images.perturbations import Steps, parse_steps
from raypad._models.protocol import Profile
from raypad._pipeline.options import ModelOptions
from raypad._reduction.compare import for_development
from raypad._reduction.request import Request
from raypad._reduction.transforms import ScoreTransform
from raypad._reporting.tracking import Tracker
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.console import say
from raypad._runtime.workers import InProcess, Workers
from raypad._store.fingerprints import ResolvedModel
from raypad._store.layout import Store
from raypad._store.plan import Dataset, Unit
from raypad._store.score_tables import ScoreStore
from raypad.errors import InputError

_LONGEST_REASON = 2000  # A reason may quote a stranger's text.


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The datasets and models of one run, checked and frozen.

    Unless the plan is `strict`, a model or a dataset that cannot be used is left out, and the rest go on.
    `bad_models`, `bad_submissions` and `bad_datasets` give the reason for each, by name.
    """

    run: str
    options: ModelOptions
    strict: bool
    store: Store
    tracker: Tracker | None
    request: Request
    datasets: Sequence[Dataset]
    development: Dataset | None
    labels: Source | None
    dev_labels: Source | None
    profile: Profile
    models: Mapping[str, ResolvedModel]
    bad_models: Mapping[str, str]
    bad_submissions: Mapping[str, str]
    bad_datasets: Mapping[str, str]
    transforms: Sequence[ScoreTransform] = ()  # for all scores, ahead of those that the options ask for

    @property
    def score_store(self) -> ScoreStore:
        return ScoreStore(self.store)

    @property
    def all_datasets(self) -> list[Dataset]:
        """Those to evaluate on, and then the development set."""
        if self.development is None:
            return list(self.datasets)
        return [*self.datasets, self.development]

    @property
    def labels_serve_several_datasets(self) -> bool:
        """If so, it is no fault that `labels` names images that one dataset lacks."""
        serve_development = self.development is not None and self.dev_labels is None
        return len(self.datasets) > 1 or serve_development

    @cached_property
    def units(self) -> list[Unit]:
        """Each unit once, however many datasets share it."""
        by_id = {unit.id: unit for dataset in self.all_datasets for unit in dataset.units}
        return list(by_id.values())

    @cached_property
    def rows(self) -> int:
        return sum(unit.rows for unit in self.units)

    @cached_property
    def first_dataset_of(self) -> dict[str, int]:
        """By unit id, the position in `all_datasets` of the first that has the unit."""
        positions: dict[str, int] = {}
        for position, dataset in enumerate(self.all_datasets):
            for unit in dataset.units:
                positions.setdefault(unit.id, position)
        return positions

    def is_first_in(self, dataset: Dataset | None, unit_id: str) -> bool:
        """Whether no earlier dataset has the unit, and this one has."""
        return self.all_datasets[self.first_dataset_of[unit_id]] is dataset

    @cached_property
    def columns(self) -> list[str]:
        """Those that the reduce may ask of a dataset or of the development set."""
        return [*self.request.wanted, *for_development(self.request, self.options.dev_where).wanted]

    @property
    def hidden_paths(self) -> list[str]:
        """The local paths that no submission may see, wherever they lie."""
        locations = [uri for dataset in self.all_datasets for uri in dataset.prefixes]
        locations += [table.location for table in (self.labels, self.dev_labels) if table]
        locations.append(self.store.uri)
        locations += [resolved.model.location for resolved in self.models.values()]
        return [location for location in locations if files.is_local(location)]

    @cached_property
    def reference_models(self) -> dict[str, ResolvedModel]:
        """By name, the models whose scores fast mode could move, in reference mode. They score the `drift_sample`."""
        return {
            name: resolved.reference
            for name, resolved in self.models.items()
            if resolved.reference.profile != resolved.profile
        }

    @cached_property
    def perturbations(self) -> dict[str, Steps]:
        """By their texts as given. Of two that mean the same, the first stays."""
        texts: dict[Steps, str] = {}
        for text in self.options.perturb:
            texts.setdefault(parse_steps(text), text)
        return {text: steps for steps, text in texts.items()}

    @cached_property
    def perturbed_models(self) -> dict[tuple[str, str], ResolvedModel]:
        """By the model's name and the perturbation's text. They do not score the development set."""
        return {
            (name, text): replace(resolved, perturbation=steps)
            for name, resolved in self.models.items()
            for text, steps in self.perturbations.items()
        }

    @property
    def evaluated_models(self) -> list[ResolvedModel]:
        """Each model on the clean images, and on each perturbation."""
        return [*self.models.values(), *self.perturbed_models.values()]

    def resolved(self, model: str, perturbation: str | None) -> ResolvedModel:
        return self.perturbed_models[model, perturbation] if perturbation else self.models[model]

    @cached_property
    def drift_sample(self) -> list[Unit]:
        if not self.reference_models:
            return []
        return [head for dataset in self.datasets for head in dataset.drift_sample]

    @cached_property
    def models_by_fingerprint(self) -> dict[str, ResolvedModel]:
        """All that is run: the evaluated models, and the reference models."""
        every_model = [*self.evaluated_models, *self.reference_models.values()]
        return {resolved.fingerprint: resolved for resolved in every_model}

    @cached_property
    def fingerprint(self) -> str:
        """Of all the input. With the same options, the same fingerprint gives the same results."""
        return files.fingerprint(
            {dataset.name: dataset.fingerprint for dataset in self.all_datasets},
            {name: resolved.fingerprint for name, resolved in self.models.items()},
            [table.fingerprint if table else None for table in (self.labels, self.dev_labels)],
            self.bad_models,
            self.bad_submissions,
            self.bad_datasets,
        )

    def store_workers(self, cluster: Cluster, *, rows: int = 0, table_count: int = 0) -> Workers:
        """For looking through the store before any scoring. That takes Ray only if it is too much for one process."""
        if "local" in (self.options.engine, self.options.executor):
            return InProcess()
        return cluster.workers("auto", max(rows, self.rows), table_count)


@contextmanager
def skip_if_unusable(name: str, reasons: dict[str, str], *, strict: bool) -> Iterator[None]:
    """Unless `strict`, bad input ends only this block: the user is told, and `reasons` gets the reason under `name`."""
    try:
        yield
    except InputError as error:
        if strict:
            raise
        reasons[name] = str(error)[:_LONGEST_REASON]
        say(f"Leaving out {name}. {reasons[name]}")
