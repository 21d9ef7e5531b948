"""`dragoman info`: describes a model without fetching its weights, or else this machine."""

from __future__ import annotations

import argparse
import dataclasses
import json
from typing import Any

from dragoman import _native
from dragoman._hub import ModelFiles, locate, preview
from dragoman.chat.checkpoint import Checkpoint
from dragoman.chat.trained_tools import with_trained_tools
from dragoman.errors import TemplateError
from dragoman.retrieval.settings import read_settings
from dragoman.system import system_info
from dragoman.translation.catalogues import is_firefox_model, locate_translation_model

_UNSHOWN = ("has_encoder", "head", "is_causal", "mmap_above")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", help="without one, describes this machine")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    facts = dict(system_info()) if arguments.model is None else _describe(arguments.model)
    if arguments.json:
        print(json.dumps(facts, indent=2))
        return 0
    width = max(map(len, facts))
    for name, value in facts.items():
        print(f"{name.replace('_', ' '):{width}}  {_show(value)}")
    return 0


def _describe(model: str) -> dict[str, Any]:
    if is_firefox_model(model):
        return _describe_files(locate_translation_model(model))
    own_facts: dict[str, Any] = {}
    remote = preview(model, check=lambda files: own_facts.update(_task_facts(files)))
    if remote is None:
        return _describe_files(locate(model))
    return {"download_bytes": remote.download_bytes} | _needs(remote.needs) | own_facts


def _describe_files(files: ModelFiles) -> dict[str, Any]:
    facts: dict[str, Any] = {"path": str(files.path)}
    facts |= _needs(files.preview)
    facts |= {name: value for name, value in files.info.items() if value and name not in _UNSHOWN}
    if head := files.info["head"]:
        del facts["source_size"], facts["source_vocabulary_size"]
        if files.info["task"] == "embedding":
            facts |= head
    return facts | _task_facts(files)


def _needs(needs: _native.Preview) -> dict[str, Any]:
    if not needs:  # An adapter, or a model whose settings are among its weights.
        return {}
    facts: dict[str, Any] = {"task": needs["task"]}
    facts |= {name: value for name, value in needs.items() if name not in _UNSHOWN}
    facts["needed_bytes"] = needs["weight_bytes"] + needs["cache_bytes"]
    if needs["task"] in ("embedding", "reranking") and not needs["cache_bytes"]:
        del facts["cache_tokens"], facts["cache_bytes"]
    facts["runs"] = _where_it_runs(needs)
    return facts


def _where_it_runs(needs: _native.Preview) -> str:
    if needs["has_encoder"]:
        return "in memory" if needs["weight_bytes"] < needs["memory_bytes"] else "no: too large"
    return "from a mapped file" if needs["weight_bytes"] > needs["mmap_above"] else "in memory"


def _task_facts(files: ModelFiles) -> dict[str, Any]:
    """Reads a chat model's sampling and template, or a retrieval model's prompts."""
    needs = files.preview
    if not needs or needs["task"] == "translation":
        return {}
    if needs["task"] == "chat":
        return _chat_facts(files, needs["width"])
    settings = read_settings(files)
    facts: dict[str, Any] = {"context_size": settings.context_size(needs["context_size"])}
    if needs["task"] == "embedding":
        facts["prompts"] = {name: text for name, text in settings.prompts.items() if text}
    return facts


def _chat_facts(files: ModelFiles, width: int) -> dict[str, Any]:
    checkpoint = Checkpoint(files)
    facts: dict[str, Any] = {"sampling": checkpoint.sampling}
    try:
        template = with_trained_tools(checkpoint.template_builder()(), width)
        facts["tool_call_format"] = template.format
        facts["template_capabilities"] = dataclasses.asdict(template.capabilities)
    except TemplateError as error:
        facts["template_error"] = str(error)
    return facts


def _show(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:g}"
        case list():
            return ", ".join(value)
        case dict():
            return ", ".join(f"{name}: {_show(each)}" for name, each in value.items()) or "none"
    return str(value)
