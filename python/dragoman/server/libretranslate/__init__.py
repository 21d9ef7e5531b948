"""LibreTranslate's API, over `Translator`."""
