"""The models that one worker holds. Each is started when it is first needed."""

import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from raypad._models import outside_modules
from raypad._models.folder import Model
from raypad._models.protocol import Scorer
from raypad._scoring.runners.in_process import Engine
from raypad._scoring.runners.isolated import IsolatedModel
from raypad._scoring.runners.workspace import Workspace
from raypad._store.fingerprints import ResolvedModel
from raypad._store.imported_modules import record_modules
from raypad._store.layout import Store
from raypad.errors import InputError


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

    @property
    def weights(self) -> int:
        """The bytes of the models that a worker holds at once. One copy of each serves all its perturbations."""
        loaded = {resolved.clean.fingerprint: resolved.model for resolved in self.models.values()}
        return sum(model.contents.size for model in loaded.values())


def refusal_to_load(model: Model, reason: str) -> InputError:
    return InputError(f"The model {model.name} at {model.location} does not load. {reason}")


@dataclass
class _Loaded:
    """`module_count` is the size of `sys.modules` when the store was last told what the model imports."""

    scorer: Scorer
    workspace: Workspace  # The model's folder lasts as long as this.
    newly_imported: set[str]
    module_count: int = 0


class WorkerModels:
    """One copy of a model serves all its perturbations. Starting it may raise StartError."""

    def __init__(self, assignment: Assignment, engine: Engine) -> None:
        self._assignment = assignment
        self._engine = engine
        self._loading = threading.Lock()
        self._in_process: dict[str, _Loaded] = {}
        self._search_path = list(sys.path)

    def in_process(self, resolved: ResolvedModel) -> Scorer:
        """A scorer of decoded images. It stays loaded."""
        with self._loading:
            if resolved.clean.fingerprint not in self._in_process:
                self._in_process[resolved.clean.fingerprint] = self._load(resolved.clean)
        self.record_imports(resolved)
        return self._in_process[resolved.clean.fingerprint].scorer

    def isolated(self, resolved: ResolvedModel, *, has_scored: bool = False) -> IsolatedModel:
        """A scorer of undecoded images, which the caller closes."""
        return IsolatedModel(self._workspace(resolved.clean), self._batch_size(resolved), has_scored=has_scored)

    def record_imports(self, resolved: ResolvedModel) -> None:
        """Tell the store which of the user's modules the model has imported so far. It may import more as it runs."""
        with self._loading:
            loaded = self._in_process.get(resolved.clean.fingerprint)
            if not loaded or not resolved.model.config.runs_own_code or loaded.module_count == len(sys.modules):
                return
            loaded.module_count = len(sys.modules)
            modules = outside_modules.imported_by(
                loaded.workspace.folder,
                loaded.newly_imported,
                search_path=self._search_path,
                own_folders=[other.workspace.folder for other in self._in_process.values()],
            )
            record_modules(self._assignment.store, resolved.clean, modules)

    def _load(self, resolved: ResolvedModel) -> _Loaded:
        workspace = self._workspace(resolved)
        batch_size = self._batch_size(resolved)
        config = resolved.model.config.model_copy(update={"batch_size": batch_size})
        imported_before = set(sys.modules)
        scorer = self._engine.load(config, workspace.folder, resolved.profile)
        return _Loaded(
            scorer=partial(self._engine.score, scorer, batch_size=batch_size),
            workspace=workspace,
            newly_imported=set(sys.modules) - imported_before,
        )

    def _workspace(self, resolved: ResolvedModel) -> Workspace:
        return Workspace(resolved, self._assignment.hidden, self._assignment.threads)

    def _batch_size(self, resolved: ResolvedModel) -> int:
        config = resolved.model.config
        return self._assignment.batch_size or config.batch_size or config.default_batch_size(resolved.profile)
