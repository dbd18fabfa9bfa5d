"""Spectral whitening of photographs."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def whiten_picture(picture: ArrayLike, cutoff: float = 0.4) -> NDArray[np.float32]:
    """Flatten a photograph's spectrum by multiplying it by r·exp(−(r/cutoff)⁴).

    A photograph's amplitudes fall as 1/r, which the factor r undoes. The exponential damps the
    highest frequencies, which are mostly noise.

    Parameters
    ----------
    picture : array of shape (height, width) or (height, width, channels)
    cutoff : float, default=0.4
        Where the damping sets in, in cycles a pixel, as r is.

    Returns
    -------
    ndarray of the picture's shape, with mean zero in each channel
    """
    pixels = np.asarray(picture, dtype=np.float64)
    if pixels.ndim not in (2, 3) or not pixels.size or not np.isfinite(pixels).all():
        raise ValueError(
            "A picture must be finite numbers of shape (height, width) or "
            f"(height, width, channels); this one has shape {pixels.shape}."
        )
    if not cutoff > 0:
        raise ValueError(f"cutoff must be above 0, got {cutoff}.")
    height, width = pixels.shape[:2]
    r = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    gain = (r * np.exp(-((r / cutoff) ** 4))).reshape(r.shape + (1,) * (pixels.ndim - 2))
    spectrum = np.fft.rfft2(pixels, axes=(0, 1)) * gain
    return np.fft.irfft2(spectrum, s=(height, width), axes=(0, 1)).astype(np.float32)
