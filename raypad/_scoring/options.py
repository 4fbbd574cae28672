"""The options of the scoring stage."""

from typing import Literal

from raypad._runtime.options import ExecutorOptions, Options, option
from raypad._store.fingerprints import Limits


class LimitOptions(Options):
    image_timeout: float = option(30, "SECONDS", "An image fails if a model needs longer for it alone.", gt=0, le=86400)
    start_timeout: float = option(300, "SECONDS", "How long a model may take to load or start.", gt=0, le=86400)
    memory_gb: float = option(16, "GB", "The most that a submission's processes may hold.", gt=0)
    sandbox: bool = option(True, "", "Confine submissions. Without it they can read the test set and the network.")

    def _limits(self, *, trusted: bool) -> Limits:
        """As floats, since 30 and 30.0 would give different fingerprints."""
        return Limits(
            image_seconds=float(self.image_timeout),
            start_seconds=float(self.start_timeout),
            memory_gb=None if trusted else float(self.memory_gb),
            confined=self.sandbox and not trusted,
        )


class ScoringOptions(ExecutorOptions, LimitOptions):
    device: Literal["auto", "cpu", "cuda"] = option("auto", "", "Where models run. auto takes GPUs if there are any.")
    mode: Literal["fast", "reference"] = option("fast", "", "reference decodes on the CPU and computes in float32.")
    decoder: Literal["auto", "nvimgcodec", "torchvision"] = option(
        "auto", "", "For JPEGs on a GPU in fast mode. auto takes nvImageCodec if it is installed."
    )
    compile: bool = option(False, "", "Run networks through torch.compile, which takes minutes to repay.")
    actors: int | None = option(None, "N", "The pool's size, else as many as the cluster holds.", ge=1)
    gpus_per_actor: float | None = option(
        None, "SHARE", "Of one GPU, else from 0.25 to 1, by the model.", ge=0.01, le=1
    )
    cpus_per_actor: int | None = option(None, "N", "Else 1, or on a GPU node its share of up to 4.", ge=1)
    batch_size: int | None = option(None, "N", "Images per call of a model, else what suits it and the device.", ge=1)
    models_at_once: int = option(8, "N", "How many models share a read of the images. The rest take turns.", ge=1)
    retry_failed: bool = option(False, "", "Score the images that failed before again.")
