"""What a model does with one cloud: how it transforms it, and which points decide the answer."""

from dataclasses import dataclass

import numpy as np

from pointnet_tf.geometry import anchors, invariance, normalize
from pointnet_tf.graph.model import StoredModel
from pointnet_tf.graph.operations import Op
from pointnet_tf.graph.runtime import Runtime


@dataclass(frozen=True)
class Explanation:
    """One cloud's way through a model.

    Attributes:
        before: [N, 3], as the network is given it.
        preparation: What was done to the file's points for that, in words.
        distinct: The indices of the points that repeat no earlier one.
        matrix: [3, 3], what the model multiplies it by: its input T-Net's answer, its principal axes, or the identity.
        matrix_name: Which of those it is.
        critical: The indices of the points that win a max in some pooling, the T-Nets' included. Given only these,
            normalised and described as they were, the network computes the same global feature. Where points
            also meet in other ways, such as a mean, all are critical. An anchor counts as the point nearest to it.
        winners: Those of them that win in the last pooling, and so make up the global feature itself.
    """

    before: np.ndarray
    preparation: str
    distinct: np.ndarray
    matrix: np.ndarray
    matrix_name: str | None
    critical: np.ndarray
    winners: np.ndarray
    outputs: dict[str, np.ndarray]

    @property
    def distance_from_rotation(self) -> float:
        """The Frobenius distance from the matrix to the nearest rotation."""
        stretches = np.linalg.svd(self.matrix, compute_uv=False)
        stretches[-1] *= np.sign(np.linalg.det(self.matrix))  # a mirror image is undone along the shortest axis
        return float(np.linalg.norm(stretches - 1))


def explain(model: StoredModel, cloud: np.ndarray, up_axis: str) -> Explanation:
    """`cloud` is [N, C], as the model takes it, from a file in which `up_axis` points up."""
    spec, network, winners = model.spec, model.network, []
    before = spec.preprocess(cloud)[:, :3]
    rows = np.arange(len(cloud))[None]  # for each heading, the point that each row of features is of
    if spec.has_anchors:
        xyz = normalize(spec.in_every_heading(spec.preprocess(cloud[None]))[..., :3], "sphere")
        places = anchors.place(xyz, xyz, spec.anchors, spec.rotation_invariant)[..., None, :3]
        rows = np.linalg.norm(places - xyz[:, None], axis=-1).argmin(axis=-1)

    class Observer(Runtime):
        def compute(self, op: Op, inputs: list[np.ndarray]) -> np.ndarray:
            result = super().compute(op, inputs)
            if op.is_max_pooling and op.inputs[0].per_point and inputs[0].shape[1] == rows.shape[1]:
                values = inputs[0] @ op.params["kernel"] if op.kind == "dense_max" else inputs[0]
                counted = result > 0 if op in network.rectified else np.ptp(values, axis=1) > 0
                winners.append(np.take_along_axis(rows, values.argmax(axis=1), axis=1)[counted])
            return result

    outputs = network(cloud[None], Observer())
    matrix, names = np.eye(3), []
    if spec.rotation_invariant:
        matrix = invariance.principal_axes(np.cov(before.T, bias=True).reshape(1, 1, 9))[0][0]
        names.append("principal axes")
    if network.input_transform:
        matrix = matrix @ Runtime().run([network.input_transform], {network.input: cloud[None]})[0][0]
        names.append("input T-Net")
    if not (winners and network.depends_on_maxima_alone):  # then every point counts
        winners = [np.arange(len(cloud))]
    _, distinct, copies = np.unique(cloud, return_index=True, return_inverse=True, axis=0)
    critical, last = (np.unique(distinct[copies[rows]]) for rows in (np.concatenate(winners), winners[-1]))
    preparation = {"center": "centred", "none": "as stored"}.get(spec.normalize, "normalised")
    if "xyz" in spec.typical_ranges:
        preparation += f", divided by {spec.typical_ranges['xyz'][1]:g}"
    if up_axis in ("x", "z"):
        preparation += f", its {up_axis} rotated to y"
    name = " and ".join(names) or None
    return Explanation(before, preparation, np.sort(distinct), matrix, name, critical, last, outputs)
