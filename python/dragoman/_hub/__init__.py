"""Finds a model on disk or on the Hugging Face Hub, and reads the files beside its weights."""

from dragoman._hub.files import ModelFiles
from dragoman._hub.locating import ModelName, ModelNotFoundError, locate, locate_cached

__all__ = ["ModelFiles", "ModelName", "ModelNotFoundError", "locate", "locate_cached"]
