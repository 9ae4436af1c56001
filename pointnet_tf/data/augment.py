"""Random changes to a batch of clouds [B, N, C] that are normalised, with y up. Any labels are the last column."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data.scanning import look_scanned
from pointnet_tf.geometry.spec import UNLABELLED

ROTATIONS = ("none", "up", "quarter", "so3")
_WITHOUT_INTENSITY = 0.15  # the share of the clouds, under `brightness`
JITTER_CLIP = 5  # in standard deviations: the original's 0.05 at 0.01


@dataclass(frozen=True)
class Augmentation:
    """The flags of the same names describe each field."""

    rotation: str = "none"
    mirror: bool = False
    scale: float = 1.0
    shift: float = 0.0
    jitter: float = 0.0
    point_dropout: float = 0.0
    outliers: float = 0.0
    brightness: float = 0.0
    scanned: float = 0.0
    normalize: str | None = None

    def __call__(self, clouds: np.ndarray, channels: Sequence[str], rng: np.random.Generator) -> np.ndarray:
        """Returns a changed copy."""
        batch, count, _ = clouds.shape
        clouds = clouds.copy()
        for row in np.flatnonzero(rng.random(batch) < self.scanned) if self.scanned else ():
            clouds[row] = geometry.normalize(look_scanned(clouds[row], channels, rng), self.normalize or "sphere")
        if self.point_dropout:
            clouds = np.take_along_axis(clouds, _thinned(batch, count, self.point_dropout, rng)[..., None], axis=1)
        if self.outliers:
            replaced = rng.random((batch, count)) < rng.uniform(0, self.outliers, (batch, 1))
            clouds[replaced, :3] = in_unit_ball(rng, int(replaced.sum()))
            if clouds.shape[-1] > geometry.width(channels):
                clouds[replaced, -1] = UNLABELLED
        if self.mirror or self.scale != 1:  # before rotating, so that the scaling follows the shape's own axes
            # Half of the shapes are scaled less, so that training also sees round things that are still round.
            factors = self.scale ** (rng.uniform(-1, 1, (batch, 1, 3)) * np.minimum(2 * rng.random((batch, 1, 1)), 1))
            factors[..., 0] *= rng.choice([-1, 1], (batch, 1)) if self.mirror else 1
            clouds[..., :3] *= factors.astype(np.float32)
            if span := geometry.columns(channels).get("normal"):
                clouds[..., span] = geometry.unit_length(clouds[..., span] / factors)
        if self.rotation != "none":
            clouds = geometry.rotate(clouds, random_rotations(self.rotation, batch, rng), channels)
        if self.shift:
            clouds[..., :3] += rng.uniform(-self.shift, self.shift, (batch, 1, 3)).astype(np.float32)
        if self.jitter:
            noise = rng.standard_normal((batch, count, 3), np.float32)
            clouds[..., :3] += self.jitter * noise.clip(-JITTER_CLIP, JITTER_CLIP)
        for name, span in geometry.brightness_columns(channels).items() if self.brightness else ():
            tint = rng.normal(0, 0.25, (batch, 1, span.stop - span.start))
            clouds[..., span] *= np.exp(self.brightness * (rng.normal(0, 1, (batch, 1, 1)) + tint))
            if name == "intensity":  # which many files declare, and leave at zero
                clouds[..., span] *= rng.random((batch, 1, 1)) > _WITHOUT_INTENSITY
        return clouds


def _thinned(batch: int, count: int, most: float, rng: np.random.Generator) -> np.ndarray:
    """[batch, count] indices, in which each dropped point repeats a kept one.

    Kept points stay in their places, and only earlier ones are repeated, since a step may use only the first few. They
    are repeated in turn, since the invariant features count repeats.
    """
    ranks = rng.permuted(np.tile(np.arange(count), (batch, 1)), axis=1)
    dropped = ranks >= count * (1 - rng.uniform(0, most, (batch, 1)))
    dropped[:, 0] = False
    places = (dropped.cumsum(axis=1) - 1) % (~dropped).cumsum(axis=1)
    repeats = np.take_along_axis(dropped.argsort(axis=1, kind="stable"), places, axis=1)
    return np.where(dropped, repeats, np.arange(count))


def random_rotations(kind: str, count: int, rng: np.random.Generator) -> np.ndarray:
    """[count, 3, 3], uniform: about y (`up`), about y by multiples of 90 degrees (`quarter`), or any (`so3`)."""
    if kind == "so3":
        q, r = np.linalg.qr(rng.standard_normal((count, 3, 3)))
        q = q * np.sign(np.diagonal(r, axis1=1, axis2=2))[:, None, :]  # QR's own signs are not uniform
        return (q * np.linalg.det(q)[:, None, None]).astype(np.float32)
    shares = rng.integers(0, 4, count) / 4 if kind == "quarter" else rng.random(count)
    return geometry.rotation_about_y(2 * np.pi * shares)


def in_unit_ball(rng: np.random.Generator, count: int) -> np.ndarray:
    """[count, 3] uniform points."""
    return geometry.unit_length(rng.standard_normal((count, 3))) * rng.random((count, 1)) ** (1 / 3)
