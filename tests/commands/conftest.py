import shutil

import pytest


@pytest.fixture(scope="session")
def empty_mlflow(tmp_path_factory):
    """Gives a store its own MLflow database, which takes seconds to create and no time to copy."""
    from mlflow import MlflowClient

    database = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    MlflowClient(f"sqlite:///{database}")

    def copy_into(store):
        store.mkdir(exist_ok=True)
        shutil.copy(database, store)

    return copy_into
