"""`kind: onnx`: an exported network, run by onnxruntime."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from raypad._models.network_config import NetworkConfig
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

    def own_causes(self, profile: Profile) -> dict[str, object]:
        """Reference scores from a GPU that lack this cause were made with TF32."""
        if profile.device == "cuda" and profile.precision == "float32":
            return {"tf32": False}
        return {}

    def load(self, folder: Path, profile: Profile) -> Scorer:
        import torch

        from raypad._models.network import NetworkScorer
        from raypad._models.onnx_session import open_session, run_session
        from raypad.method import _log_odds

        session = open_session(folder / self.weights, profile)

        def outputs(images: torch.Tensor) -> torch.Tensor:
            if self.layout == "nhwc":
                images = images.permute(0, 2, 3, 1)
            return run_session(session, images)

        def score(images: torch.Tensor) -> torch.Tensor:
            if self.classes:
                return _log_odds(outputs(images), self.classes)
            return outputs(images)[:, 0]

        blank = torch.zeros(1, 3, self.size, self.size, device=profile.device)
        count = outputs(blank).shape[1]
        if count != (len(self.classes) or 1):
            raise ValueError(
                f"{self.weights} gives {count} values per image, and model.yaml lists {len(self.classes)} classes"
            )
        return NetworkScorer(self, folder, profile, score)
