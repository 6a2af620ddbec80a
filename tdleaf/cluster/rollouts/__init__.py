"""Workers that only play: volunteers, and the workers of replay mode. Their side needs no TensorFlow."""
