"""`kind: onnx`: an exported network, run by onnxruntime."""

from pathlib import Path
from typing import Literal

from raypad._models.network_config import NetworkConfig
from raypad._models.protocol import Profile, Scorer
from raypad.errors import InputError


class OnnxConfig(NetworkConfig):
    """Its first output holds a logit for each of `classes`, or, with no classes, the score itself."""

    weights: str = "model.onnx"
    layout: Literal["nchw", "nhwc"] = "nchw"

    def own_causes(self, profile: Profile) -> dict[str, object]:
        """Reference scores from a GPU that lack the cause `tf32` were made with TF32."""
        causes = super().own_causes(profile)
        if profile.device == "cuda" and profile.precision == "float32":
            causes["tf32"] = False
        return causes

    def load(self, folder: Path, profile: Profile) -> Scorer:
        import torch

        from raypad._models.network import NetworkScorer, blank_batch, scores_from
        from raypad._models.onnx_session import open_session, run_session

        session = open_session(folder / self.weights, profile)
        takes_bytes = session.get_inputs()[0].type == "tensor(uint8)"
        if takes_bytes and (self.mean or self.std):
            raise InputError(f"{self.weights} takes bytes, so leave `mean` and `std` out of model.yaml.")

        def score(images: torch.Tensor) -> torch.Tensor:
            if self.layout == "nhwc":
                images = images.movedim(-3, -1)
            return scores_from(run_session(session, images), self)

        blank = blank_batch(1, self, profile.device)
        score(blank.byte() if takes_bytes else blank)  # A network that does not fit its config fails to start.
        return NetworkScorer(self, folder, profile, score, takes_bytes=takes_bytes)
