"""`kind: onnx`: an exported network, run by onnxruntime."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from raypad._models.kinds.timm import NetworkConfig
from raypad._models.protocol import Profile, Scorer


class OnnxConfig(NetworkConfig):
    """Its first output holds a logit for each of `classes`, or, with no classes, the score itself."""

    weights: str = "model.onnx"
    layout: Literal["nchw", "nhwc"] = "nchw"

    @model_validator(mode="after")
    def _logits_have_a_direction(self) -> Self:
        if self.classes and self.higher != "attack":
            raise ValueError("with classes, the score is the log-odds of attack, so leave `higher` out")
        return self

    def load(self, folder: Path, profile: Profile) -> Scorer:
        import torch

        from raypad._models import network
        from raypad.method import _log_odds

        try:
            import onnxruntime
        except ImportError:
            raise ImportError("kind onnx needs onnxruntime: install raypad with the extra [onnx]") from None
        provider = "CUDAExecutionProvider" if profile.device == "cuda" else "CPUExecutionProvider"
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(folder / self.weights, settings, providers=[provider])
        if provider not in session.get_providers():
            raise RuntimeError("onnxruntime cannot use the GPU: install onnxruntime-gpu, or give --device cpu")
        (given,) = session.get_inputs()

        def outputs(batch: torch.Tensor) -> torch.Tensor:
            batch = batch if self.layout == "nchw" else batch.permute(0, 2, 3, 1)
            answers = [
                session.run(None, {given.name: part.contiguous().cpu().numpy()})[0].reshape(len(part), -1)
                for part in batch.split(1 if given.shape[0] == 1 else len(batch))
            ]
            return torch.cat([torch.from_numpy(answer) for answer in answers])

        if (count := outputs(torch.zeros(1, 3, self.size, self.size)).shape[1]) != (len(self.classes) or 1):
            raise ValueError(
                f"{self.weights} gives {count} values per image, and model.yaml lists {len(self.classes)} classes"
            )

        def score(batch: torch.Tensor) -> torch.Tensor:
            return _log_odds(outputs(batch), self.classes) if self.classes else outputs(batch)[:, 0]

        return network.on_crops(self, folder, profile, score)
