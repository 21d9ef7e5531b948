"""Document formats, and the translation of files."""
