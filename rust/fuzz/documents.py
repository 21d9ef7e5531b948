"""Fuzzes the readers of documents and of TMX with atheris.

Usage: python documents.py CORPUS_FOLDER [libFuzzer's options]

An input is a line with a format's name, and then a file. An archive may instead be given as the
names and contents of its parts, with a NUL after each, since checksums turn most mutations away.
"""

import random
import re
import sys
from io import BytesIO
from zipfile import ZipFile

import atheris

with atheris.instrument_imports(include=["dragoman.formats", "dragoman.text"]):
    from dragoman import InputError
    from dragoman.formats import FORMATS, formats_taking, is_archive, load_format, read_document
    from dragoman.formats.options import NO_OPTIONS, FormatOptions
    from dragoman.translation.reuse import tmx

    for name in FORMATS:
        load_format(name)

LANGUAGES = ["de", "ar", "ja"]  # They differ in direction, plural forms and fonts.
COLUMNS = FormatOptions(columns=(1,))
# Cutting and copying these keeps a file well-formed more often than changing bytes does.
UNITS = [
    re.compile(pattern)
    for pattern in [
        rb"(?s)<([\w:-]+)[^<>]*(?:/>|>.*?</\1>)",
        rb"<[\w:-]+[^<>]*/>",
        rb' [\w:-]+="[^"]*"',
        rb'"[^"\n]*"',
        rb".*\n",
        rb"\w+",
    ]
]


def mutate(data, max_size, seed):
    rng = random.Random(seed)
    pattern = rng.choice(UNITS)
    first, second = (pattern.search(data, rng.randrange(len(data) + 1)) for _ in range(2))
    if not (first and second) or rng.random() < 0.4:
        return atheris.Mutate(data, max_size)
    new = rng.choice([b"", second[0], second[0] + first[0]])
    return (data[: first.start()] + new + data[first.end() :])[:max_size]


def packed(parts):
    fields = parts.split(b"\0")
    contents = dict(zip(map(decoded, fields[::2]), fields[1::2], strict=False))
    file = BytesIO()
    with ZipFile(file, "w") as archive:
        for name, content in contents.items():
            archive.writestr(name or "part", content)
    return file.getvalue()


def decoded(data):
    return data.decode(errors="replace")


def translate(source, format, language, in_review):
    options = COLUMNS if format in formats_taking(COLUMNS) else NO_OPTIONS
    try:
        document = read_document(source, format, language, "en", None, options)
    except InputError:
        return
    for slot in document.slots:
        slot.in_review = in_review
        slot.fill([each.replace("e", "é") if type(each) is str else each for each in slot.source])
    # A file that could be read can be written, and what is written can be read.
    read_document(document.output(), format, language, None, None, options)


def read_tmx(data):
    try:
        rows = list(filter(tmx.can_hold, tmx.read(data)))
    except InputError:
        return
    assert len(list(tmx.read("".join(tmx.write(rows)).encode()))) == len(rows)


def read(data):
    name, _, content = data.partition(b"\n")
    format = decoded(name)
    if format == "tmx":
        read_tmx(content)
    elif format in FORMATS:
        if not is_archive(format):
            source = decoded(content)
        else:
            source = content if content.startswith(b"PK") else packed(content)
        translate(source, format, LANGUAGES[len(data) % len(LANGUAGES)], len(data) % 2 == 0)


if __name__ == "__main__":
    atheris.Setup(sys.argv, read, custom_mutator=mutate)
    atheris.Fuzz()
