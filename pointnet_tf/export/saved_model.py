"""The SavedModel: `serving_default(points: float32 [B, N, C])`, for TensorFlow alone."""

import shutil
from pathlib import Path

import keras
import tensorflow as tf

from pointnet_tf import geometry, inference, kernels
from pointnet_tf.loading import SOURCE_IN_SAVED_MODEL
from pointnet_tf.weights import StoredModel


def write(model: StoredModel, path: Path, source: Path) -> None:
    """`source`, the model's .keras file, is copied inside, which lets every command take the SavedModel too."""
    spec = model.spec
    module = tf.Module()
    module.folded = {
        scope: [tf.Variable(part) for part in pair] for scope, pair in inference.fold(model.weights).items()
    }

    @tf.function(jit_compile=True, autograph=False)
    def network(points):
        folded = {scope: [tf.convert_to_tensor(part) for part in pair] for scope, pair in module.folded.items()}
        return inference.forward(spec, folded, points, keras.ops, kernels.max_product)

    @tf.function(input_signature=[tf.TensorSpec((None, None, geometry.width(spec.channels)), name="points")])
    def serve(points: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = network(points)
        class_id = tf.argmax(outputs["logits"], axis=-1)
        return {
            "logits": outputs["logits"],
            "probabilities": tf.nn.softmax(outputs["logits"]),
            "class_id": class_id,
            "label": tf.gather(tf.constant(spec.class_names), class_id),
            "global_feature": outputs["global_feature"],
        }

    module.serve = serve
    tf.saved_model.save(
        module, str(path), {"serving_default": serve}, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    )
    (path / SOURCE_IN_SAVED_MODEL).parent.mkdir()
    shutil.copyfile(source, path / SOURCE_IN_SAVED_MODEL)
