"""The record of which outside modules made a model's scores, by which a change to one is noticed."""

from collections.abc import Mapping
from dataclasses import replace

from raypad._models.outside_modules import OutsideModule
from raypad._store.fingerprints import ResolvedModel
from raypad._store.layout import Store, read_record, write_record
from raypad._store.score_tables import ScoreStore
from raypad.errors import RunError


def _modules_record(store: Store, resolved: ResolvedModel) -> str:
    return f"{ScoreStore(store).folder(resolved.fingerprint).uri}/modules.json"


def _recorded_modules(store: Store, resolved: ResolvedModel) -> dict[str, OutsideModule]:
    record = read_record(_modules_record(store, resolved)) or {}
    return {name: OutsideModule(*values) for name, values in record.get("modules", {}).items()}


def record_modules(store: Store, resolved: ResolvedModel, modules: Mapping[str, OutsideModule]) -> None:
    """Say which outside modules the model's scores were made with. What is on record stays."""
    recorded = _recorded_modules(store, resolved) if modules else {}
    for name in modules.keys() & recorded.keys():
        now = modules[name]
        then = recorded[name]
        is_same_file = (now.on_search_path or now.path) == (then.on_search_path or then.path)
        if is_same_file and now.sha256 != then.sha256:
            raise RunError(
                f"{resolved.model.name} imports {now.path}, which has changed since it made the stored scores. If "
                "running again does not help, the driver cannot see that file: change `version` in model.yaml."
            )
    if modules.keys() - recorded.keys():
        write_record(_modules_record(store, resolved), {"modules": {**modules, **recorded}})


def with_changed_modules(store: Store, resolved: ResolvedModel) -> ResolvedModel:
    """The model under another fingerprint, if an outside module is no longer the one that made its stored scores.

    Only running a model tells what it imports. So its first fingerprint names no module, and each later one is found
    from the record of the one before.
    """
    while resolved.model.trusted and resolved.model.config.runs_own_code:
        recorded = _recorded_modules(store, resolved)
        now = {name: module.digest_now() for name, module in recorded.items()}
        has_changed = any(now[name] != module.sha256 for name, module in recorded.items())
        # Then the driver merely finds other files than the workers do.
        is_accounted_for = now.keys() <= resolved.modules.keys()
        if not has_changed or is_accounted_for:
            break
        resolved = replace(resolved, modules={**now, **resolved.modules})
    return resolved
