import pickle

from raypad._datasets import shards
from raypad._images import samples
from raypad._pipeline.planning import make_plan
from raypad._runtime.cluster import Cluster
from raypad._scoring.coordinator import Coordinator
from raypad._scoring.tasks import shared_tasks
from raypad.evaluate import EvaluateConfig
from tests.support.data import grey_rows, python_model, write_dataset


def test_three_models_share_one_read_and_one_decode(cluster, tmp_path, monkeypatch):
    import ray
    from raypad._scoring.actor import Assignment, ScoringActor

    dataset = str(write_dataset(tmp_path / "d", grey_rows(20)))
    models = [python_model(tmp_path / name, f"return level + {at}") for at, name in enumerate("abc")]
    config = EvaluateConfig(dataset=dataset, model=models, out=tmp_path / "store", tracking=False)
    plan = make_plan(config, {"d": [dataset]}, Cluster(None), strict=True)
    calls = []
    for module, name in ((shards, "read_rows"), (samples, "decode")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, name=name, real=real: calls.append(name) or real(*given))

    candidates = {each.fingerprint: each for each in plan.models.values()}
    actor = ScoringActor(Assignment(plan.store, candidates, ray.remote(Coordinator).remote(), 1, None, True))
    actor({"task": [pickle.dumps(task) for task in shared_tasks(plan.units, plan.backlogs())]})
    assert (calls.count("read_rows"), calls.count("decode")) == (2, 20)
    assert [len(left.tables) for left in plan.backlogs().values()] == [2, 2, 2]
