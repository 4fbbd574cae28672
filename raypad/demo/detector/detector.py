"""A small detector: halftones and moire put sharp peaks into the spectrum of a photo's colour."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import uniform_filter


def peakiness(image: np.ndarray) -> float:
    chroma = image[..., 0].astype(np.float32) - image[..., 2]
    window = np.outer(np.hanning(chroma.shape[0]), np.hanning(chroma.shape[1]))
    power = uniform_filter(np.abs(np.fft.fftshift(np.fft.fft2((chroma - chroma.mean()) * window))) ** 2, 5)
    excess = np.log1p(power) - uniform_filter(np.log1p(power), 41)
    rows, columns = (np.fft.fftshift(np.fft.fftfreq(length)) for length in chroma.shape)
    return float(excess[np.hypot(rows[:, None], columns) > 0.05].max(initial=0))


def load(device: str) -> Callable[[list[np.ndarray]], list[float]]:
    return lambda images: [peakiness(image) for image in images]
