"""Picking published translation models for a pair of languages, and fetching them."""

from dragoman.translation.catalogues.names import (
    is_catalogue,
    is_firefox_model,
    locate_translation_model,
    route,
)

__all__ = ["is_catalogue", "is_firefox_model", "locate_translation_model", "route"]
