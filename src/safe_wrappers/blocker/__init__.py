"""The Blocker: features, networks, training, threshold and inference. Only the `*_training` modules use torch."""
