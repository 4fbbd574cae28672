"""Refusing weights that do not fit in the driver, before a cluster is started or grown to find that out."""

from contextlib import closing

from raypad._models.folder import Model
from raypad._models.torch_config import TorchConfig
from raypad._runtime.nodes import this_machine
from raypad._scoring.executors.sizing import worker_memory
from raypad._scoring.sandbox.processes import Scratch
from raypad._store.layout import Store
from raypad.errors import InputError, RunError


def why_it_cannot_load(model: Model, store: Store) -> str | None:
    """None too where only a worker can tell. A model is tried once for each store, and a stranger's never."""
    if not model.trusted or not isinstance(model.config, TorchConfig) or store.recall("loads", model.digest):
        return None
    if 2 * worker_memory(model.contents.size) > this_machine().memory:  # A cluster's head may be small.
        return None
    with closing(Scratch()) as scratch:
        model.copy_to(scratch.path)
        try:
            model.config.scoring_network(scratch.path)
        except InputError as error:
            return str(error)
        except RunError:
            raise
        except Exception:  # The driver may lack a library or a GPU that the workers have.
            return None
    store.remember("loads", model.digest, record={})
    return None
