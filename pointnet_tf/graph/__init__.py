"""Reads the graph that a .keras file stores, folds it and runs it, without importing Keras.

`stored` reads the layers, `rules` rewrites each as a few `operations`, and a `runtime` computes those.
"""
