"""The manual's examples run as written, and its links lead somewhere.

A page's Python blocks run in order, as one program. To leave one out, put the line
`<!-- not run: the reason -->` above it. The shell blocks of the start page run too.
"""

import json
import os
import re
import subprocess
import sysconfig
from itertools import pairwise
from pathlib import Path

import docx
import pytest
from chat.architectures import SMOLLM2
from doc_examples import parse, program, run_program
from local_registry import local_registry

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
START = ROOT / "docs" / "start.md"
PROGRAMS = [page for page in PAGES if program(page) and page != START]


def anchors(page):
    """As GitHub makes them of the headings."""
    tokens = parse(page)
    titles = (tokens[n + 1].content for n, each in enumerate(tokens) if each.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PROGRAMS, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    run_program(page, tmp_path)


@pytest.fixture
def start(data, tmp_path, monkeypatch):
    """The start page with a smaller chat model, and a local registry for its pairs."""
    page = tmp_path / START.name
    text = START.read_text("utf-8").replace("HuggingFaceTB/SmolLM2-1.7B-Instruct", SMOLLM2)
    page.write_text(text, "utf-8")
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    with local_registry(monkeypatch, data):
        yield page


def test_the_programs_of_the_start_page_run(start, tmp_path):
    run_program(start, tmp_path)


@pytest.mark.needs("sh")
def test_the_commands_of_the_start_page_run(start, tmp_path):
    (tmp_path / "reports").mkdir()
    letter = docx.Document()
    letter.add_paragraph("The invoice is late.")
    letter.save(tmp_path / "reports" / "letter.docx")
    script = "".join(
        token.content
        for previous, token in pairwise(parse(start))
        if token.info == "sh" and not previous.content.startswith("<!-- not run:")
    )
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    finished = subprocess.run(
        ["sh", "-ec", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        input="",
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    assert finished.returncode == 0, finished.stderr
    assert "pay" in json.loads((tmp_path / "locales" / "pt.json").read_bytes())
    assert "fatura" in docx.Document(tmp_path / "reports-pt" / "letter.docx").paragraphs[0].text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_project_lead_somewhere(page):
    for token in (child for block in parse(page) for child in block.children or ()):
        link = token.attrs.get("href") or token.attrs.get("src")
        if link and ":" not in link:
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), link
            assert not anchor or target.suffix != ".md" or anchor in anchors(target), link
