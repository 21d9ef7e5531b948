"""The manual's examples run as written, and its links lead somewhere.

A page's Python blocks run in order, as one program. To leave one out, put the line
`<!-- not run: the reason -->` above it.
"""

import ast
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from chat.architectures import SMOLLM2
from markdown_it import MarkdownIt
from server.process import serving

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
SERVER_URL = "http://127.0.0.1:8000"


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def program(page):
    """The page's code, each line at its own number. Of a block left out, our imports remain."""
    lines, previous = [], ""
    for token in parse(page):
        if token.type == "fence" and token.info in ("python", "py"):
            lines += [""] * (token.map[0] + 1 - len(lines))
            code = token.content
            if previous.startswith("<!-- not run:"):
                code = "\n".join(
                    ast.unparse(node)
                    for node in ast.parse(code).body
                    if isinstance(node, ast.ImportFrom) and node.module.startswith("dragoman")
                )
            lines += code.splitlines()
        previous = token.content
    return "\n".join(lines)


def anchors(page):
    """As GitHub makes them of the headings."""
    tokens = parse(page)
    titles = (tokens[n + 1].content for n, each in enumerate(tokens) if each.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", list(filter(program, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    code, script = program(page), tmp_path / f"examples_of_{page.stem}.py"
    with ExitStack() as stack:
        if SERVER_URL in code:
            code = code.replace(SERVER_URL, stack.enter_context(serving(f"smol={SMOLLM2}")).url)
        script.write_text(code, "utf-8")
        finished = subprocess.run(
            [sys.executable, "-X", "utf8", script],
            cwd=tmp_path,
            env=os.environ | {"no_proxy": f"127.0.0.1,{os.environ.get('no_proxy', '')}"},
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_project_lead_somewhere(page):
    for token in (child for block in parse(page) for child in block.children or ()):
        link = token.attrs.get("href") or token.attrs.get("src")
        if link and ":" not in link:
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), link
            assert not anchor or target.suffix != ".md" or anchor in anchors(target), link
