"""What every exported graph takes and gives."""

from raypad._models.network_config import NetworkConfig

INPUT = "images"
OUTPUT = "score"
BATCH = "batch"
OPSET = 18


def input_shape(config: NetworkConfig) -> tuple[int, int, int]:
    """Of one image: its rows, its columns and its channels."""
    from raypad._models.network import blank_batch  # It loads torch.

    _, channels, rows, columns = blank_batch(1, config, "cpu").shape
    return rows, columns, channels
