"""The models that one worker holds. Each is started when it is first needed."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from raypad._models.protocol import Scorer
from raypad._scoring.runners.in_process import Engine
from raypad._scoring.runners.isolated import IsolatedModel
from raypad._scoring.runners.workspace import Workspace
from raypad._store.fingerprints import ResolvedModel
from raypad._store.layout import Store


@dataclass(frozen=True)
class Assignment:
    """What every worker of a pool is told. `models` are by fingerprint, and have the same limits.

    With `strict`, a trusted model that does not load stops the run. `hidden` are paths that no submission may see.
    """

    store: Store
    models: Mapping[str, ResolvedModel]
    strict: bool
    threads: int = 1
    batch_size: int | None = None
    hidden: Sequence[str] = ()

    @property
    def first_model(self) -> ResolvedModel:
        return next(iter(self.models.values()))


class WorkerModels:
    """Starting a model may raise StartError."""

    def __init__(self, assignment: Assignment, engine: Engine) -> None:
        self._assignment = assignment
        self._engine = engine
        self._loading = threading.Lock()
        self._in_process: dict[str, Scorer] = {}
        self._workspaces: list[Workspace] = []  # A model's folder lasts as long as its workspace.

    def in_process(self, model: str) -> Scorer:
        """A scorer of decoded images. It stays loaded."""
        with self._loading:
            if model not in self._in_process:
                self._in_process[model] = self._load(model)
        return self._in_process[model]

    def isolated(self, model: str, *, has_scored: bool = False) -> IsolatedModel:
        """A scorer of undecoded images, which the caller closes."""
        return IsolatedModel(self._workspace(model), self._batch_size(model), has_scored=has_scored)

    def _load(self, model: str) -> Scorer:
        workspace = self._workspace(model)
        self._workspaces.append(workspace)
        resolved = self._assignment.models[model]
        batch_size = self._batch_size(model)
        config = resolved.model.config.model_copy(update={"batch_size": batch_size})
        scorer = self._engine.load(config, workspace.folder, resolved.profile)
        return partial(self._engine.score, scorer, batch_size=batch_size)

    def _workspace(self, model: str) -> Workspace:
        return Workspace(self._assignment.models[model], self._assignment.hidden, self._assignment.threads)

    def _batch_size(self, model: str) -> int:
        resolved = self._assignment.models[model]
        config = resolved.model.config
        return self._assignment.batch_size or config.batch_size or config.default_batch_size(resolved.profile)
