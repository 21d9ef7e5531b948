"""Chat and text completion with decoder-only models."""
