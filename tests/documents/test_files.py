import codecs

import pytest
from dragoman import InputError, Progress, TranslationError

NAMES = [
    "notes.txt",
    "page.html",
    "readme.md",
    "film.srt",
    "film.vtt",
    "messages.po",
    "messages.json",
]
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n\n" + text.replace("\n\n", "\n\n\n\n") + "\n\n").encode(),
}
LINES = [f"The train {number} is late.\n" for number in range(40)]


@pytest.fixture
def translate(t5_small, tmp_path):
    """Saves bytes under a name, and gives the bytes of the file's translation."""

    def run(name, content, **options):
        (tmp_path / name).write_bytes(content)
        return t5_small.translate_file(
            tmp_path / name, tmp_path / "out", **options
        ).path.read_bytes()

    return run


def late(sentence):
    return sentence.replace("late", "spät")


@pytest.mark.parametrize("name", NAMES)
def test_a_file_gives_the_same_words_however_it_was_saved(bergamot, sample, tmp_path, name):
    def words(content):
        (tmp_path / name.upper()).write_bytes(content)
        result = bergamot.translate_file(tmp_path / name.upper(), tmp_path / "out")
        return result.path.read_text("utf-8").split()

    clean = words(sample(name).encode())
    assert clean != sample(name).split()
    for variant, save in SAVED_AS.items():
        assert words(save(sample(name))) == clean, variant


@pytest.mark.parametrize("name", NAMES)
def test_line_ends_are_kept(translate, script, sample, name):
    script(lambda sentence: f"Ja {sentence}")
    output = translate(name, SAVED_AS["crlf"](sample(name)))
    assert output.count(b"\n") == output.count(b"\r\n") > 0


@pytest.mark.parametrize("raw", [False, True])
def test_a_file_of_n_lines_gives_n_lines(translate, script, raw):
    script(late)
    assert translate("a.txt", b"late\r\n\nlate\rlate", raw=raw).decode() == "spät\r\n\nspät\rspät"
    assert translate("a.txt", b"", raw=raw) == b""


def test_paragraphs_can_be_joined(translate, script):
    script(late)
    assert translate("a", b"It is\nlate.\n\nSo\nlate\n", join_lines=True).decode() == (
        "It is spät.\n\nSo spät\n"
    )


def test_the_encoding_and_the_format_can_be_named(translate, script):
    script(late)
    content = "<p>café, late</p>".encode("cp437")
    assert (
        translate("a.dat", content, encoding="cp437", format="html").decode() == "<p>café, spät</p>"
    )


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.docx", b"PK", {}, r"cannot translate \.docx"),
        ("a.txt", bytes(range(256)), {}, "name its encoding"),
        ("a.txt", b"Fine.\n" * 50 + b"caf\xe9 \n", {"encoding": "utf-8"}, "line 51 is not utf-8"),
        ("a.txt", b"Fine.", {"encoding": "base64"}, "unknown encoding"),
        ("a.json", b'{"a": ', {}, "not valid JSON"),
    ],
    ids=["format", "binary", "undecodable", "encoding", "malformed"],
)
def test_a_bad_file_is_named_and_leaves_no_output(
    translate, tmp_path, name, content, options, message
):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        translate(name, content, **options)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_the_input_is_never_overwritten(t5_small, tmp_path):
    source, link = tmp_path / "a.txt", tmp_path / "link.txt"
    source.write_text("Good night.")
    link.symlink_to(source)
    for output in (source, link):
        with pytest.raises(InputError, match="is the input too"):
            t5_small.translate_file(source, output)
    assert source.read_text() == "Good night."


@pytest.mark.parametrize("name", ["a.txt", "a.md"])
def test_strict_mode_leaves_an_old_output_alone(translate, script, tmp_path, name):
    script(lambda sentence: "Ja" if sentence == "Yes" else "")
    (tmp_path / "out").write_text("old")
    with pytest.raises(TranslationError, match=f"{name}.*No"):
        translate(name, b"Yes\n\nNo\n", strict=True)
    assert {path.name for path in tmp_path.iterdir()} == {name, "out"}
    assert (tmp_path / "out").read_text() == "old"


class Interrupter(Progress):
    def result(self, translation, line):
        if line == 25:
            raise KeyboardInterrupt


@pytest.fixture
def interrupted(translate, script, tmp_path):
    """A job that was stopped after 25 lines, one of them flagged. Gives what reaches the model."""
    seen = script(lambda sentence: "" if " 3 " in sentence else late(sentence))
    with pytest.raises(KeyboardInterrupt):
        translate("a.txt", "".join(LINES).encode(), progress=Interrupter())
    assert {path.name for path in tmp_path.iterdir()} == {"a.txt", "out.partial"}
    seen.clear()
    return seen


@pytest.mark.parametrize("torn", [b"", b'{"index": 25, "text": "The tr'])
def test_an_interrupted_job_resumes(t5_small, interrupted, tmp_path, torn):
    with (tmp_path / "out.partial").open("ab") as journal:
        journal.write(torn)
    result = t5_small.translate_file(tmp_path / "a.txt", tmp_path / "out")
    assert interrupted == [line.strip() for line in LINES[25:]]
    assert result.resumed_lines == 25
    assert [each.message[:7] for each in result.warnings] == ["Line 4:"]
    assert result.path.read_text("utf-8") == late("".join(LINES)).replace(
        " 3 is spät", " 3 is late"
    )
    assert {path.name for path in tmp_path.iterdir()} == {"a.txt", "out"}


@pytest.mark.parametrize(
    ("last", "options"), [("More\n", {}), ("", {"beam_size": 2}), ("", {"keep": ["Otter"]})]
)
def test_another_input_or_option_starts_afresh(translate, interrupted, last, options):
    translate("a.txt", "".join([*LINES, last]).encode(), **options)
    assert interrupted[0] == LINES[0].strip()


def test_a_file_in_the_place_of_the_journal_is_not_lost(translate, tmp_path):
    (tmp_path / "out.partial").write_text("my notes")
    with pytest.raises(InputError, match="in the way"):
        translate("a.txt", b"Hello")
    assert (tmp_path / "out.partial").read_text() == "my notes"
