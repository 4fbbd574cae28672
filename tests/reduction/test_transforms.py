from dataclasses import replace

import pyarrow as pa

from raypad._reduction.compare import reduce_models
from raypad._reduction.label_join import LabelJoin, open_labels
from raypad._reduction.reduce import Extras
from raypad._reduction.request import request_from
from raypad._reduction.scores import Scores, table_of
from raypad._reduction.transforms import apply_transforms
from raypad._runtime.options import RateOptions, TableReading
from raypad._runtime.workers import InProcess


class MeanPerSubject:
    """A transform that the reduce has never heard of. It needs the columns that the label join adds."""

    def apply(self, scores, workers):
        (part,) = scores.parts
        means = table_of(part).group_by(["subject", "label"]).aggregate([("score", "mean")])
        means = means.rename_columns({"score_mean": "score"})
        return replace(scores, parts=[workers.put(means)], columns=means.column_names, rows=len(means))


def test_the_reduce_gets_what_the_transforms_made_in_their_order(tmp_path):
    (tmp_path / "labels.csv").write_text("filename,label,subject\na,real,1\nb,real,1\nc,print,2\nd,print,2\n")
    table = pa.table({"filename": pa.array(list("abcd"), pa.large_string()), "score": [0.0, 4.0, 1.0, 5.0]})
    scores = Scores("model", "frames", "attack", parts=[table], columns=table.column_names, rows=len(table))
    request = request_from(RateOptions(bootstrap=0), ["model"])
    labels = open_labels(str(tmp_path / "labels.csv"), TableReading())
    join = LabelJoin(labels=labels, wanted=request.wanted, complete=True, shared=False)

    transformed = apply_transforms(scores, [join, MeanPerSubject()], InProcess())
    (reduction,) = reduce_models([transformed], request, InProcess(), Extras(), carried={})
    assert reduction.result.images.total == 2
    assert reduction.result.overall.pooled.eer == 0
    assert reduction.result.thresholds["eer"].value == 3
