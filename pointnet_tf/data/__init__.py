"""Files -> clouds -> shards -> batches, in NumPy and h5py. Nothing here imports TensorFlow or Keras."""
