"""One file for each network, and `build`, which makes a Keras model of any of them."""
