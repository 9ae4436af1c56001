"""Classifies a cloud with a SavedModel and TensorFlow alone: python examples/saved_model.py log/saved_model"""

import os
import sys

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf

model = tf.saved_model.load(sys.argv[1])

directions = np.random.default_rng(0).normal(size=(1, 1000, 3))
ball = 40 * directions / np.linalg.norm(directions, axis=-1, keepdims=True) + 500  # any unit, any offset

outputs = model.signatures["serving_default"](points=tf.constant(ball, tf.float32))
label, probability = outputs["label"].numpy()[0].decode(), outputs["probabilities"].numpy()[0].max()
print(f"The SavedModel calls a ball of points: {label} ({probability:.0%})")
