"""What translating does to real documents, according to the programs that read them.

python benches/documents.py DATA_FOLDER [--only KIND ...] [--pairs]
python benches/documents.py DATA_FOLDER --scale [--only FORMAT ...]
python benches/documents.py DATA_FOLDER --time [--only KIND ...]

A new format needs a function that gives its `View`, a row of KINDS, and some rows of AWKWARD.
"""

import argparse
import gc
import io
import json
import re
import resource
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import app_files
import archive_files
import html5lib
import markdown
import srt
import webvtt
import yaml
from app_files import leaves
from babel.messages.pofile import read_po
from dragoman import InputError, Translator
from dragoman.formats import format_of, is_archive, read_document
from dragoman.formats.options import FormatOptions
from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.container import container_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.footnote import footnote_plugin
from sacrebleu import corpus_chrf


class Passage(NamedTuple):
    text: str
    structure: object = None


@dataclass
class View:
    """A file as its consumer sees it."""

    passages: dict = field(default_factory=dict)
    """What a reader sees, by a key that translating does not change."""
    skeleton: object = None
    ids: set = field(default_factory=set)
    """What a link from this page or another can lead to."""


# Pages

INLINE = {"a", "abbr", "b", "br", "cite", "code", "del", "em", "i", "img", "ins", "kbd", "mark"}
INLINE |= {"q", "s", "small", "span", "strong", "sub", "sup", "time", "u"}
UNREAD = {"code", "kbd", "pre", "script", "style", "svg"}
READ_ATTRIBUTES = ("alt", "aria-label", "label", "placeholder", "title")
MAY_CHANGE = {*READ_ATTRIBUTES, "content", "dir", "for", "id", "lang", "value", "xml:lang"}


def view_html(page):
    root = html5lib.parse(page, namespaceHTMLElements=False)
    view = View(ids={element.get("id") for element in root.iter()} - {None})
    view.skeleton = read_block(root, (), view.passages)
    return view


def read_block(element, path, passages):
    """Notes the passages in an element, and returns the tree of its blocks."""
    if element.tag in UNREAD:
        return element.tag, "".join(element.itertext())
    blocks = []
    text, structure = read_inline(element, blocks)
    passages[path] = Passage(text, structure)
    for each in [element, *(inner for inner in element.iter() if inner.tag == "img")]:
        for name in READ_ATTRIBUTES:
            if each.get(name):
                key = each.get("src") if each.tag == "img" else path
                passages[key, name] = Passage(each.get(name))
    children = [read_block(child, (*path, n), passages) for n, child in enumerate(blocks)]
    return element.tag, fixed_attributes(element), children


def read_inline(element, blocks):
    """An element's own text, and the tree of its inline elements, whose order is free."""
    text, children = element.text or "", []
    for child in element:
        is_anchor = child.tag == "a" and list(child.attrib) == ["id"]
        if child.tag in UNREAD and child.tag in INLINE:
            children.append((child.tag, "".join(child.itertext())))
            text += " "
        elif child.tag in INLINE and not is_anchor:
            inner_text, inner = read_inline(child, blocks)
            children.append((child.tag, fixed_attributes(child), inner))
            text += f" {inner_text} " if child.tag in ("br", "sub", "sup") else inner_text
        elif isinstance(child.tag, str) and not is_anchor:
            blocks.append(child)
        text += child.tail or ""
    return text, sorted(children, key=str)


def fixed_attributes(element):
    return sorted(each for each in element.attrib.items() if each[0] not in MAY_CHANGE)


def view_markdown(render):
    def view_of(text):
        matter = re.match(r"---\n(.*?)\n---\n", text, re.DOTALL)
        fields = yaml.safe_load(matter[1]) if matter else {}
        view = view_html(render(text[matter.end() if matter else 0 :]))
        for key in ("title", "description", "linkTitle", "sidebar_label"):
            view.passages[key] = Passage(fields.pop(key, ""))
        view.skeleton = view.skeleton, fields
        return view

    return view_of


def render_mkdocs(text):
    extensions = ["admonition", "attr_list", "def_list", "footnotes", "md_in_html", "tables", "toc"]
    extensions += [f"pymdownx.{name}" for name in ("details", "emoji", "superfences", "tabbed")]
    options = {"pymdownx.tabbed": {"alternate_style": True}}
    return markdown.markdown(text, extensions=extensions, extension_configs=options)


def render_hugo(text):
    """Its typographer sets dashes before headings get their ids."""
    return render_commonmark(re.sub(r"(?m)^(#.*) -- ", r"\1 – ", text))


def render_commonmark(text):
    """With what Hugo and Docusaurus add: shortcodes, boxes and the ids of headings."""

    def render_box(self, tokens, index, options, env):
        kind, _, title = tokens[index].info.strip().partition(" ")
        return f'<div class="{kind}"><p>{title}</p>' if tokens[index].nesting > 0 else "</div>"

    def as_code(shortcode):
        return f"<code>{shortcode[0].encode().hex()}</code>"

    parser = MarkdownIt("js-default", {"html": True}).use(anchors_plugin, max_level=6)
    parser.use(deflist_plugin).use(footnote_plugin)
    parser.use(container_plugin, "box", validate=lambda *_: True, render=render_box)
    shortcodes = r"(?s)\{\{< code-toggle.*?/ ?code-toggle >\}\}|\{\{[<%].*?[>%]\}\}"
    text = re.sub(shortcodes, as_code, text)
    text = re.sub(r"(?m)^(#.*) \{#(.*)\}$", r'\1<a id="\2"></a>', text)
    return parser.render(text)


# Catalogues and subtitles

PLACEHOLDER = re.compile(
    r"\{\{.*?\}\}|\{\s*\w+\s*(?:\}|,\s*\w+)|\$\w+\$|\$\d(?!\d)"
    r"|%(?:\d\$)?(?:@|lld)|%\d\$[sd]|%(?:\(\w+\))?[sd]|</?\w+ ?/?>(?!`)"
)
ICU_BRANCH = re.compile(r"(?:=\d+|\b(?:zero|one|two|few|many|other)) ?\{")


def message(text):
    """A choice between plural forms may gain branches, so each placeholder then counts once."""
    placeholders = Counter(PLACEHOLDER.findall(ICU_BRANCH.sub(" ", text)))
    structure = set(placeholders) if ICU_BRANCH.search(text) else placeholders
    words = PLACEHOLDER.sub(" ", ICU_BRANCH.sub(" ", text))
    return Passage(words, (structure, text.count("{") - text.count("}")))


def view_json(text, is_read=lambda path: not str(path[0]).startswith("@")):
    view = View(skeleton={})
    for path, value in leaves(json.loads(text)):
        if isinstance(value, str) and is_read(path):
            view.passages[path] = message(value)
        elif path != ("@@locale",):
            view.skeleton[path] = value
    return view


def view_extension(text):
    return view_json(text, lambda path: path[1:] == ("message",))


def view_po(text):
    catalogue = read_po(io.StringIO(text), abort_invalid=True)
    view = View(skeleton=[(each.context, each.id, each.locations) for each in catalogue if each.id])
    for entry in catalogue:
        if entry.id:
            source = entry.id[-1] if entry.pluralizable else entry.id
            translation = entry.string[-1] if entry.pluralizable else entry.string
            view.passages[entry.context, entry.id] = message(translation or source)
    return view


def view_texts(read):
    """`read` gives values by key, and those that are no strings must stay as they are."""

    def view_of(text):
        values = read(text)
        texts = {
            key: message(re.sub(r"\$(?=\d)", "$ ", each))  # Here $1 is a price.
            for key, each in values.items()
            if isinstance(each, str)
        }
        return View(texts, {key: each for key, each in values.items() if key not in texts})

    return view_of


def view_cues(cues):
    """`cues` are times and texts."""
    passages = {n: Passage(re.sub("<[^<>]*>", "", text)) for n, (_, text) in enumerate(cues)}
    tags = Counter(re.findall("<[^<>]*>", "".join(text for _, text in cues)))
    return View(passages, ([times for times, _ in cues], tags))


def view_srt(text):
    return view_cues([((cue.index, cue.start, cue.end), cue.content) for cue in srt.parse(text)])


def view_vtt(text):
    cues = webvtt.from_string(text)
    return view_cues([((cue.identifier, cue.start, cue.end), cue.raw_text) for cue in cues])


# Archives


def view_office(format):
    def view_of(data):
        paragraphs, skeleton = archive_files.as_libreoffice_reads(data, format)
        return View({n: Passage(*each) for n, each in enumerate(paragraphs)}, skeleton)

    return view_of


def view_epub(book):
    view = View(skeleton=[archive_files.epubcheck_errors(book)])
    for name, page in archive_files.pages(book).items():
        own = view_html(page)
        view.passages |= {(name, key): each for key, each in own.passages.items()}
        view.ids |= {(name, each) for each in own.ids}
        view.skeleton.append(own.skeleton)
    return view


class Kind(NamedTuple):
    files: str
    view: Callable[[str | bytes], View]
    references: dict = {}  # noqa: RUF012
    """The names of human translations into Portuguese, by the name of their source."""
    spread: int = 0
    """Over how many neighbouring passages a sentence may run."""


KINDS = {
    "html": Kind("html/*", view_html),
    "mkdocs": Kind("markdown-mkdocs/*", view_markdown(render_mkdocs)),
    "docusaurus": Kind("markdown-docusaurus/*", view_markdown(render_commonmark)),
    "hugo": Kind("markdown-hugo/*", view_markdown(render_hugo)),
    "i18next": Kind("i18next/*.en.json", view_json, {"excalidraw.en": "excalidraw.pt-BR"}),
    "arb": Kind("arb/*_en.arb", view_json, {"gallery_en": "gallery_pt"}),
    "extension": Kind("webextension/*/messages.json", view_extension),
    "po": Kind("po/*", view_po),
    "xliff": Kind("xliff-*/*", view_texts(app_files.xliff)),
    "android": Kind("android/*/values/*", view_texts(app_files.android)),
    "strings": Kind("strings/*", view_texts(app_files.apple_strings)),
    "xcstrings": Kind("xcstrings/*", view_texts(app_files.xcstrings)),
    "yaml": Kind("yaml/*", view_texts(app_files.yaml)),
    "properties": Kind("properties/*", view_texts(app_files.java_properties)),
    "csv": Kind("csv/*", view_texts(app_files.table)),
    "ass": Kind("ass/*", lambda text: view_cues(app_files.ass_cues(text)), spread=3),
    "srt": Kind("srt/*", view_srt, spread=3),
    "vtt": Kind("vtt/*", view_vtt, spread=3),
    **{name: Kind(f"{name}/*", view_office(name)) for name in archive_files.FLAT_FORMS},
    "epub": Kind("epub/*", view_epub),
}


# Measuring

FILLER = re.compile(r"Lorem ipsum|Donec vitae|Nulla tempor|Phasellus posuere|Sed sagittis")
"""The Latin in the MkDocs pages, which should stay as it is."""


def without_code(text):
    """Nor addresses and the names of icons."""
    return re.sub(r"`+[^`]*`+|\S+(?:://|@)\S+|:[\w-]+:", " ", text)


def words(text):
    return re.findall(r"[^\W\d_]+", without_code(text))


def is_prose(text):
    """Whether it has two words, one of them in small letters.

    One word is often the same in both languages, and so are two where they are a name. A code such
    as R1c1 or my_name is no word, nor is a single letter.
    """
    whole = re.findall(r"\w+(?:-\w+)*", without_code(text))
    plain = [word for word in whole if len(word) > 1 and word.replace("-", "").isalpha()]
    return len(plain) >= 2 and any(map(str.islower, plain))


def numbers(text):
    """Without their separators, which languages write differently."""
    found = re.findall(r"\d+(?:[.,:h\s]\d+)*", text)
    return {re.sub(r"\D", "", number) for number in found} | set(re.findall(r"\d+", text))


def lost_numbers(source, translation):
    """Those in digits, but for the 3 of "3rd party", which counts nothing."""
    found = re.findall(r"\d+(?!rd party)(?:[.,:]\d+)*", source)
    present = numbers(translation)
    return [
        number
        for number in found
        if re.sub(r"\D", "", number) not in present and not {*re.findall(r"\d+", number)} <= present
    ]


def is_flagged(passage, warned):
    """Whether its words are in a segment with a warning, or a segment's words in it."""
    own = Counter(words(passage.text))
    return any(own <= segment or (segment and shared(own, segment)) for segment in warned)


def shared(own, segment):
    """A segment's words include those of its tags and code, which a reader does not see."""
    return (own & segment).total() >= 0.6 * segment.total()


def faults(kind, before, after, key):
    source, translation = before.passages[key], after.passages.get(key, Passage("", "missing"))
    nearby = translation.text
    if kind.spread:
        keys = range(key - kind.spread, key + kind.spread + 1)
        nearby = " ".join(after.passages[each].text for each in keys if each in after.passages)
    is_same = words(source.text) == words(translation.text)
    if is_same and is_prose(source.text) and not FILLER.search(source.text):
        yield "untranslated"
    if source.structure != translation.structure:
        yield "structure"
    if lost_numbers(source.text, nearby):
        yield "numbers"


def measure(translator, kind, path, totals, show_pairs):
    """Adds one file to `totals`. Returns its translation."""
    text = path.read_bytes() if is_archive(format_of(path)) else path.read_text("utf-8-sig")
    result = translator.translate(
        text, format=path.suffix, columns=app_files.TEXT_COLUMNS.get(path.stem)
    )
    before, after = kind.view(text), kind.view(result.data or result.text)
    warned = [Counter(words(warning.segment.source)) for warning in result.warnings]
    totals["warnings"] += len(result.warnings)
    totals["structure"] += before.skeleton != after.skeleton
    totals["links"] += len(before.ids - after.ids)
    for key, source in before.passages.items():
        found = list(faults(kind, before, after, key))
        if not (found or words(source.text)):
            continue
        totals["passages"] += 1
        flagged = is_flagged(source, warned)
        totals.update(() if flagged else found)
        if show_pairs:
            translation = after.passages.get(key, Passage(""))
            print(path.name, *(["flagged"] if flagged else []), *map(str.upper, found))
            print(f"  < {' '.join(source.text.split())}\n  > {' '.join(translation.text.split())}")
    return result.text


def chrf(translation, reference):
    ours, theirs = (dict(leaves(json.loads(text))) for text in (translation, reference))
    keys = [key for key in ours if theirs.get(key) and not key[0].startswith("@")]
    return corpus_chrf([ours[key] for key in keys], [[theirs[key] for key in keys]]).score


def load(data):
    return Translator(data / "models" / "bergamot-enpt-tiny", "en", "pt", threads=1)


def real_files(arguments):
    translator = load(arguments.data)
    columns = ["passages", "untranslated", "structure", "numbers", "links", "warnings"]
    rows = [f"{'':12}{''.join(f'{column:>14}' for column in columns)}{'chrF':>8}"]
    for name in arguments.only or KINDS:
        kind, totals, scores = KINDS[name], Counter(), ""
        for path in sorted((arguments.data / "documents").glob(kind.files)):
            translation = measure(translator, kind, path, totals, arguments.pairs)
            if reference := kind.references.get(path.stem):
                scores += f"{chrf(translation, path.with_stem(reference).read_text('utf-8')):8.2f}"
        rows.append(f"{name:12}{''.join(f'{totals[column]:14}' for column in columns)}{scores}")
    print(*rows, "Untranslated, structure and numbers count only what has no warning.", sep="\n")


# Scaling

RUN = "<w:r><w:t>The house is </w:t></w:r>"
BOLD_RUN = "<w:r><w:rPr><w:b/></w:rPr><w:t>red. </w:t></w:r>"
CUE = "1\n00:00:01,000 --> 00:00:02,000\n"
EVENT = "Dialogue: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,"
SOURCE = '<source>The <g id="1">house</g></source>'
XCSTRINGS = '{"sourceLanguage": "en", "strings": {'

# A format, a name, and a head, a part that is repeated and a tail.
AWKWARD = [
    ("html", "table", "<table>", "<tr><td>The house<td>17", "</table>"),
    ("html", "unclosed blocks", "", "<div><li translate=no>A<p>The house", ""),
    ("html", "one paragraph", "<p>", "The house is red. <br>It is old. ", ""),
    ("html", "footnotes", "<p>", "the house<sup>1</sup> ", ""),
    ("html", "drawings", "", "<svg><text>The house</text></svg><br>", ""),
    ("html", "unclosed tags", "<p>The house ", "<a <!-- ", ""),
    ("html", "attributes", "<p", ' title="The house" a', ">"),
    ("html", "template openers", "<script>", "<% {% {{ <? ", "</script>"),
    ("markdown", "table", "| a | b |\n|-|-|\n", "| The house | 17 |\n", ""),
    ("markdown", "headings", "", "## The house\n", ""),
    ("markdown", "one paragraph", "", "The house is red.\n", ""),
    ("markdown", "footnote openers", "", "[^", ""),
    ("markdown", "brackets", "", "[1](", ""),
    ("markdown", "signs", "", "*1 _2 `` $3 ==4 ^ ~ ", ""),
    ("markdown", "template openers", "", "{{< {% {/* { <1 \\( ", ""),
    ("markdown", "block openers", "", "{{< code >}}\n\n\\[\n\n\\begin{1}\n\n[1]:\n\n", ""),
    ("markdown", "definitions", "", "The house\n:   !!! note\n\n        The house\n\n", ""),
    ("markdown", "references", "", '[1]: 2 "\n', ""),
    ("markdown", "front matter", "---\n", "title: The house\n", "---\n"),
    ("mdx", "components", "", '<Tab label="The house" a={{b: 1}}>\n', ""),
    ("mdx", "indented blocks", "", "The house\n    <Tab />\n", ""),
    ("json", "messages", "[", '"The house", ', '""]'),
    ("json", "braces", '["', "{1, plural, one {", '"]'),
    ("po", "entries", "", 'msgctxt "#"\nmsgid "The house"\nmsgstr ""\n\n', ""),
    ("xliff", "units", "<xliff><file>", f"<trans-unit>{SOURCE}</trans-unit>", "</file></xliff>"),
    ("android", "strings", "<resources>", "<string>The <b>house</b></string>", "</resources>"),
    ("android", "tag openers", "<resources><string>", "&lt;a b=\\'1 ", "</string></resources>"),
    ("strings", "entries", "", '/* A note */\n"#" = "The house";\n', ""),
    ("xcstrings", "entries", XCSTRINGS, '"#": {"localizations": {}},\n', '"": {}}}'),
    ("yaml", "plurals", "en:\n", '  "#":\n    one: A house\n    other: The houses\n', ""),
    ("properties", "choices", "", "a=The {0,choice,1#house|1<houses}\n", ""),
    ("properties", "continuations", "a", "\\\n ", "=The house"),
    ("csv", "rows", "id,text\n", '1,"The house, red"\n', ""),
    ("csv", "columns", "text", ",a", "\nThe house\n"),
    ("ass", "events", "[Events]\n", f"{EVENT}The house\\Nis red.\n", ""),
    ("ass", "braces", "[Events]\n", EVENT + "{\\p" * 1000 + "\n", ""),
    ("docx", "paragraphs", "", f"<w:p>{RUN}{BOLD_RUN}</w:p>", ""),
    ("docx", "one paragraph", "<w:p>", f'{RUN}<w:bookmarkStart w:id="#"/>{BOLD_RUN}', "</w:p>"),
    ("docx", "field openers", "<w:p>", '<w:r><w:fldChar w:fldCharType="begin"/></w:r>', "</w:p>"),
    ("pptx", "paragraphs", "", "<a:p><a:r><a:t>The house</a:t></a:r></a:p>", ""),
    ("xlsx", "cells", "<row>", '<c t="str"><v>The house</v></c><c><f>"#"</f></c>', "</row>"),
    ("odt", "paragraphs", "", "<text:p>The <text:span>house</text:span></text:p>", ""),
    ("epub", "paragraphs", "", "<p>The <b>house</b></p>", ""),
    ("srt", "cues", "", f"{CUE}The house is red.\n\n", ""),
    ("srt", "colons", "", f"{CUE}1:1,000{':' * 5000}\n\n", ""),
    ("vtt", "cues", "WEBVTT\n\n", f"{CUE.replace(',', '.')}The house is red.\n\n", ""),
]


def cost(data, row, size):
    """CPU seconds, added megabytes and any refusal. It runs in a process of its own."""
    format, _, head, part, tail = row
    translator = load(data)
    translator.translate("<p>The house</p>", format="markdown")
    repeats = range(size // len(part))
    text = head + "".join(part.replace('"#"', f'"{n}"') for n in repeats) + tail
    if is_archive(format):
        text = archive_files.with_content(data, format, text)
    memory, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    refusal = ""
    try:
        translator.translate(text, format=format, columns="text" if format == "csv" else None)
    except InputError as error:
        refusal = f"refused: {error}"[:60]
    added = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory
    return time.process_time() - start, added / 1024, refusal


def scale(arguments):
    sizes = arguments.size, 10 * arguments.size
    print(f"CPU time and added memory at {sizes[0]:,} and {sizes[1]:,} characters")
    for row in AWKWARD:
        if not arguments.only or row[0] in arguments.only:
            costs = []
            for size in sizes:
                with ProcessPoolExecutor(1, get_context("fork")) as pool:
                    costs.append(pool.submit(cost, arguments.data, row, size).result())
            (small, small_memory, _), (large, large_memory, refusal) = costs
            print(
                f"{row[0]:9}{row[1]:18}{small:6.2f} s {large:6.2f} s  x{large / small:<5.1f}"
                f"{small_memory:5.0f} MB {large_memory:5.0f} MB  {refusal}",
                flush=True,
            )


def times(translator, file, format, columns):
    """Seconds: of reading and writing, of all Python code, of the model, and on the clock."""
    options = FormatOptions.of({"columns": columns})
    document = read_document(file, format, "pt", "en", options=options)
    for slot in document.slots:  # So that each passage has to be written.
        slot.fill([*slot.source, "."])
    gc.collect()  # Or the garbage of other files would count for this one.
    start = time.thread_time()
    read_document(file, format, "pt", "en", options=options)
    document.output()
    own = time.thread_time() - start
    gc.collect()
    starts = time.thread_time(), time.process_time(), time.perf_counter()
    translator.translate(file, format=format, columns=columns)
    python = time.thread_time() - starts[0]
    model = time.process_time() - starts[1] - python
    return Counter(own=own, python=python, model=model, wall=time.perf_counter() - starts[2])


def time_shares(arguments):
    """Python runs beside the model's one thread, so this needs two idle cores."""
    translator = load(arguments.data)
    print("Of the CPU time: reading and writing, and all Python. Of the wall time: the model idle.")
    for name in arguments.only or KINDS:
        totals = Counter()
        for path in sorted((arguments.data / "documents").glob(KINDS[name].files)):
            format = format_of(path)
            source = path.read_bytes() if is_archive(format) else path.read_text("utf-8-sig")
            columns = app_files.TEXT_COLUMNS.get(path.stem)
            if not totals:  # Imports and tables that are built once.
                translator.translate(source, format=format, columns=columns)
            runs = [times(translator, source, format, columns) for _ in range(arguments.runs)]
            totals += sorted(runs, key=lambda run: run["model"] / run["wall"])[(len(runs) - 1) // 2]
        cpu = totals["python"] + totals["model"]
        print(
            f"{name:12}{totals['wall']:6.2f} s  format {totals['own'] / cpu:4.0%}"
            f"  all Python {totals['python'] / cpu:4.0%}"
            f"  idle {1 - totals['model'] / totals['wall']:4.0%}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", help=f"of {', '.join(KINDS)}; with --scale, formats")
    parser.add_argument("--pairs", action="store_true", help="print each passage and translation")
    parser.add_argument("--scale", action="store_true", help="time and memory on awkward input")
    parser.add_argument("--time", action="store_true", help="the share of time outside the model")
    parser.add_argument("--runs", type=int, default=3, help="of each file; the median counts")
    parser.add_argument("--size", type=int, default=30_000, help="the usual size, in characters")
    arguments = parser.parse_args()
    if arguments.scale:
        scale(arguments)
    elif arguments.time:
        time_shares(arguments)
    else:
        real_files(arguments)


if __name__ == "__main__":
    main()
