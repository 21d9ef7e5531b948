"""Translation with encoder-decoder models."""
