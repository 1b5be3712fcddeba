"""The Blocker: features, networks, training, threshold and inference. Only fitting uses torch."""
