"""Translating again: only what changed goes to the model, and no work of people is lost."""

import json
import random
import zipfile

import openpyxl
import pytest
from documents.archives import W, docx, epub, run, tree
from dragoman import InputError, Progress, TranslationError
from dragoman.formats import format_of, read_document
from dragoman.formats.charsets import read_source
from dragoman.translation.reuse import diff, fingerprints
from scripted_decoder import kinds


def catalogue(**messages):
    return json.dumps(messages, indent=2)


def xliff(**messages):
    units = "".join(
        f'<trans-unit id="{key}">\n<source>{text}</source>\n</trans-unit>\n'
        for key, text in messages.items()
    )
    return (
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">\n'
        f'<file source-language="en" original="a"><body>\n{units}</body></file></xliff>\n'
    )


def each(template, before="", after=""):
    return lambda **messages: (
        before + "".join(template.format(*pair) for pair in messages.items()) + after
    )


def subtitles(**messages):
    cues = enumerate(messages.values(), 1)
    return "".join(f"{n}\n00:0{n}:00,000 --> 00:0{n}:02,000\n{text}\n\n" for n, text in cues)


WRITERS = {
    "json": catalogue,
    "xlf": xliff,
    "po": each('msgctxt "{}"\nmsgid "{}"\nmsgstr ""\n\n'),
    "properties": each("{}={}\n"),
    "strings": each('"{}" = "{}";\n'),
    "yml": each("  {}: {}\n", "en:\n"),
    "xml": each('<string name="{}">{}</string>\n', "<resources>\n", "</resources>\n"),
    "md": each("{1}\n\n"),
    "html": each("<p>{1}</p>"),
    "txt": each("{1}\n"),
    "srt": subtitles,
}
OLD = {"a": "Open the door.", "b": "Close the window.", "c": "Feed the cat.", "d": "Go home."}
NEW = {"n": "Wash the car.", "a": "Open the door.", "b": "Close the window.", "c": "Feed the dog."}


@pytest.mark.parametrize("suffix", WRITERS)
def test_only_what_changed_is_translated_and_a_correction_stays(project, suffix):
    job = project(suffix)
    options = {"format": "android"} if suffix == "xml" else {}
    job.run(WRITERS[suffix](**OLD), **options)
    job.correct("Czlose tzhe wzindow.", "Mach das Fenster zu.")
    corrected, record = job.text, job.record.read_bytes()
    assert job.run(**options).warnings == job.sentences == []
    assert (job.text, job.record.read_bytes()) == (corrected, record)

    result = job.run(WRITERS[suffix](**NEW), **options)
    assert sorted(job.sentences) == ["Feed the dog.", "Wash the car."]
    assert (result.warnings, result.translated, result.reused) == ([], 2, 2)
    wanted = ["Wzash tzhe czar.", "Ozpen tzhe dzoor.", "Mach das Fenster zu.", "Fzeed tzhe dzog."]
    places = [job.text.index(text) for text in wanted]
    assert places == sorted(places)
    assert "czat" not in job.text
    assert "hzome" not in job.text


@pytest.mark.parametrize("suffix", ["json", "xlf", "md", "srt"])
def test_a_correction_of_a_changed_source_is_reported_and_returns_with_that_source(project, suffix):
    job = project(suffix)
    job.run(WRITERS[suffix](**OLD))
    job.correct("Fzeed tzhe czat.", "Füttere die Katze.")
    changed = WRITERS[suffix](**OLD | {"c": "Feed the dog."})
    with pytest.raises(TranslationError):
        job.run(changed, strict=True)
    assert "Füttere die Katze." in job.text

    (warning,) = job.run().warnings
    assert (warning.kind.value, "Füttere die Katze." in warning.message) == ("correction", True)
    assert "Fzeed tzhe dzog." in job.text
    assert "Katze" not in job.text
    job.run(WRITERS[suffix](**NEW))
    job.run(WRITERS[suffix](**OLD))
    assert "Füttere die Katze." in job.text


KEYED_BY_SOURCE = {
    "po": each('msgid "{1}"\nmsgstr ""\n\n'),
    "strings": each('"{1}" = "{1}";\n'),
    "json": lambda **messages: catalogue(**{text: text for text in messages.values()}),
}


@pytest.mark.parametrize("suffix", KEYED_BY_SOURCE)
@pytest.mark.parametrize("rest", ["", " It has had nothing to eat since the day before yesterday."])
def test_a_correction_is_reported_if_its_key_changes_with_its_source(project, suffix, rest):
    job = project(suffix)
    write = KEYED_BY_SOURCE[suffix]
    job.run(write(**OLD | {"c": f"Feed the cat.{rest}"}))
    job.correct("Fzeed tzhe czat.", "Füttere die Katze.")
    changed = write(a=OLD["a"], b=OLD["b"], n="Buy milk.", c=f"Feed the cats.{rest}", d=OLD["d"])
    (warning,) = job.run(changed).warnings
    assert (warning.kind.value, warning.place.key) == ("correction", f"Feed the cats.{rest}")
    assert "Füttere die Katze." in warning.message


@pytest.mark.parametrize("suffix", KEYED_BY_SOURCE)
def test_an_unlike_message_in_the_place_of_a_corrected_one_is_new(project, suffix):
    job = project(suffix)
    job.run(KEYED_BY_SOURCE[suffix](**OLD))
    job.correct("Fzeed tzhe czat.", "Füttere die Katze.")
    assert job.run(KEYED_BY_SOURCE[suffix](**OLD | {"c": "Buy milk."})).warnings == []


def test_a_renamed_key_keeps_its_correction_and_a_new_key_does_not_borrow_it(project):
    job = project("json")
    job.run(catalogue(verb="Open", old="Close"))
    job.output.write_text(catalogue(verb="Öffnen", old="Schließen"))
    job.run(catalogue(state="Open", verb="Open", new="Close"))
    assert json.loads(job.text) == {"state": "Ozpen", "verb": "Öffnen", "new": "Schließen"}


def test_a_message_that_is_removed_or_emptied_is_translated_again(project):
    job = project("json")
    job.run(catalogue(**OLD))
    first = json.loads(job.text)
    job.output.write_text(catalogue(a="", c="Katze", d=first["d"]))
    assert job.run().warnings == []
    assert json.loads(job.text) == first | {"c": "Katze"}


def test_a_catalogue_without_a_record_keeps_all_its_translations(project):
    job = project("json")
    job.output.write_text(catalogue(a="Mach auf.", gone="Weg"))
    assert job.run(catalogue(**OLD)).warnings == []
    assert list(json.loads(job.text)) == list(OLD)
    assert json.loads(job.text)["a"] == "Mach auf."
    assert "Weg" in job.record.read_text("utf-8")


def test_a_copy_of_the_source_is_no_translation(project):
    job = project("json")
    job.output.write_text(catalogue(**OLD))
    job.run(catalogue(**OLD))
    assert len(job.sentences) == len(OLD)


def test_a_document_without_a_record_is_paired_in_order_or_refused(project):
    job = project("md")
    job.output.write_text("Eins.\n\nZwei.\n")
    with pytest.raises(InputError, match="cannot be paired"):
        job.run("One.\n")
    assert kinds(job.run("One.\n\nTwo.\n")) == ["correction"]
    job.run("Zero.\n\nOne.\n\nTwo.\n")
    assert job.text == "Zzero.\n\nEins.\n\nZwei.\n"


def test_each_form_of_a_plural_and_a_whole_choice_keep_their_corrections(project):
    job = project("json")
    messages = {
        "files_one": "{{count}} file",
        "files_other": "{{count}} files",
        "icu": "{n, plural, one {# cat} other {# cats}}",
    }
    job.run(catalogue(**messages))
    corrected = json.loads(job.text) | {
        "files_other": "{{count}} Dateien",
        "icu": "{n, plural, =0 {Keine} one {# Katze} other {# Katzen}}",
    }
    job.output.write_text(catalogue(**corrected))
    job.run(catalogue(**messages, new="Open"))
    assert json.loads(job.text) == corrected | {"new": "Ozpen"}


def test_a_correction_follows_its_links_when_their_addresses_change(project):
    job = project("md")
    job.run("# The guide\n\nRead [the guide](a.md) and [the notes](b.md) with `one`.\n")
    heading, _ = job.text.split("\n\n")
    corrected = heading.replace("Tzhe gzuide", "Anleitung")
    job.output.write_text(f"{corrected}\n\nMit `one`: [Notizen](b.md), [*Hilfe*](a.md).\n")
    job.change("a.md", "c.md")
    job.change("`one`", "`two`")
    assert job.run().warnings == job.sentences == []
    assert job.text == f"{corrected}\n\nMit `two`: [Notizen](b.md), [*Hilfe*](c.md).\n"


def test_subtitles_that_are_timed_anew_keep_their_corrections(project):
    job = project("srt")
    cues = "1\n00:00:01,000 --> 00:00:02,000\n{}\n\n2\n00:00:02,100 --> 00:00:0{},000\n{}\n"
    job.run(cues.format("We left all of the", 3, "keys in the car."))
    job.output.write_text(cues.format("Wir ließen alle", 3, "Schlüssel im Auto."), "utf-8")
    job.change("03,000", "04,000")
    assert job.run().warnings == job.sentences == []
    assert job.text == cues.format("Wir ließen alle", 4, "Schlüssel im Auto.")


def test_what_a_person_adds_divides_or_removes_between_passages_stays_so(project):
    job = project("md")
    job.run(WRITERS["md"](**OLD) + "```\n# a comment\n```\n")
    job.correct("Ozpen tzhe dzoor.", "Öffne sie.\n\nEs ist die Tür.\n\n> Anmerkung.")
    job.correct("Fzeed tzhe czat.\n\n", "")
    job.correct("a comment", "ein Kommentar")
    corrected = job.text
    assert job.run().warnings == job.sentences == []
    for added in "Wash the car.", "Sleep well.":
        assert job.run(job.source.read_text() + f"\n{added}\n").warnings == []
    assert job.text == corrected + "\nWzash tzhe czar.\n\nSzleep wzell.\n"


def test_an_edit_that_cannot_be_carried_over_is_kept_in_a_backup(project):
    job = project("md")
    job.run("Open it.\n\n```\n# one\n```\n")
    job.correct("# one", "# eins")
    corrected = job.text
    job.change("# one", "# two")
    (warning,) = job.run().warnings
    assert "de.md.~1~" in warning.message
    assert job.output.with_name("de.md.~1~").read_text() == corrected
    assert "# two" in job.text


def test_a_translators_header_comments_and_flags_stay_in_a_po_file(project):
    job = project("po")
    job.run(WRITERS["po"](**OLD), review=True)
    assert job.text.count("#, fuzzy") == 4
    job.correct('"Language: de\\n"', '"Language: de\\n"\n"Last-Translator: Team\\n"')
    job.correct('#, fuzzy\nmsgctxt "a"', '# Checked.\nmsgctxt "a"')
    assert job.run(WRITERS["po"](**NEW), review=True).warnings == []
    assert "Last-Translator: Team" in job.text
    assert '\n\n# Checked.\nmsgctxt "a"' in job.text
    assert job.text.count("#, fuzzy") == 3


def test_a_po_file_that_a_tool_has_wrapped_anew_gets_the_new_references(project):
    job = project("po")
    header = 'msgid ""\nmsgstr ""\n"POT-Creation-Date: 1\\n"\n"PO-Revision-Date: none\\n"\n\n'
    job.run(header + '#: a.py:1\n#: b.py:2\nmsgid "Open"\nmsgstr ""\n')
    job.correct("#: a.py:1\n#: b.py:2\n", "# A verb.\n#: a.py:1 b.py:2\n")
    job.correct("Date: none", "Date: today")
    job.change("Date: 1", "Date: 2")
    job.change("a.py:1", "a.py:7")
    assert job.run().warnings == []
    assert '"POT-Creation-Date: 2\\n"\n"PO-Revision-Date: today\\n"' in job.text
    assert '# A verb.\n#: a.py:7\n#: b.py:2\nmsgid "Open"' in job.text


def test_the_state_that_a_reviewer_gave_stays_in_an_xliff_file(project):
    job = project("xlf")
    job.run(xliff(**OLD), review=True)
    job.correct('"needs-review-translation">Ozpen tzhe dzoor.', '"final">Mach auf.')
    for source in xliff(**NEW), xliff(**NEW, z="Sleep well."):
        assert job.run(source, review=True).warnings == []
        assert '<target state="final">Mach auf.</target>' in job.text
    assert job.text.count("needs-review-translation") == 4


def test_a_comment_that_asks_for_review_goes_with_the_correction(project):
    job = project("properties")
    job.run(WRITERS["properties"](**OLD), review=True)
    job.correct("Ozpen tzhe dzoor.", "Mach auf.")
    job.run(WRITERS["properties"](**OLD, z="Sleep well."), review=True)
    assert job.text.startswith("a=Mach auf.\n#")
    assert job.text.count("needs review") == 4


def test_a_review_note_on_a_corrected_line_is_no_loss(project):
    job = project("yml")
    job.run(WRITERS["yml"](**OLD), review=True)
    job.correct("Ozpen tzhe dzoor.", "Mach auf.")
    assert job.run(WRITERS["yml"](**NEW), review=True).warnings == []


def test_a_passage_that_was_moved_and_corrected_is_recognized():
    written = ["Der Autor", "Mein Dokument Titel", "Inhalt", "Erstes Kapitel"]
    found = ["Der Titel vom Dokument", "Der Autor", "Inhalt", "Erstes Kapitel"]
    prints = (list(map(fingerprints.sketched, texts)) for texts in (written, found))
    assert fingerprints.align(*prints) == {0: 1, 1: 0, 2: 2, 3: 3}


def test_review_is_refused_where_a_format_has_no_mark(project):
    with pytest.raises(InputError, match="no mark for review"):
        project("json").run("{}", review=True)


def test_translating_anew_does_not_erase_corrections(project):
    job = project("json")
    job.run(catalogue(**OLD))
    job.run(catalogue(**NEW), update=False)
    assert len(job.sentences) == len(NEW)
    job.correct("Ozpen tzhe dzoor.", "Mach auf.")
    with pytest.raises(InputError, match="changes by hand"):
        job.run(update=False)
    assert job.run().warnings == job.sentences == []
    assert "Mach auf." in job.text


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("output", "{", "{{", "left as it is"),
        ("record", '["b"', '<<<<<<< HEAD\n["b"', "line 3 of the record"),
        ("record", '"dragoman_record":1', '"dragoman_record":2', "version 2"),
        ("record", '"language":"de"', '"language":"fr"', "into fr, not de"),
    ],
)
def test_a_damaged_or_foreign_file_is_left_alone(project, name, old, new, complaint):
    job = project("json")
    job.run(catalogue(**OLD))
    path = getattr(job, name)
    path.write_text(path.read_text().replace(old, new, 1))
    before = job.text
    with pytest.raises(InputError, match=complaint):
        job.run(catalogue(**NEW))
    assert job.text == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_output_that_an_editor_saved_in_its_own_way_is_read(project, encoding):
    job = project("md")
    job.run(WRITERS["md"](**OLD))
    corrected = job.text.replace("Czlose tzhe wzindow.", "Schließe es.")
    job.output.write_text(corrected, encoding, newline="\r\n")
    job.record.write_text(job.record.read_text(), newline="\r\n")
    assert job.run(WRITERS["md"](**OLD, z="Sleep.")).warnings == []
    assert (job.text, job.sentences) == (corrected + "Szleep.\n\n", ["Sleep."])


def test_a_correction_that_is_saved_during_the_update_is_not_overwritten(project):
    job = project("json")
    job.run(catalogue(**OLD))

    class Editor(Progress):
        def result(self, translation, line):
            job.correct("Ozpen tzhe dzoor.", "Mach auf.")

    with pytest.raises(InputError, match="changed during the update"):
        job.run(catalogue(**NEW), progress=Editor())
    assert "Mach auf." in job.text


@pytest.mark.parametrize("fatal", ["de.json", ".de.json.dragoman"])
def test_a_crash_between_the_output_and_its_record_loses_nothing(project, monkeypatch, fatal):
    job = project("json")
    job.run(catalogue(**OLD))
    job.correct("Fzeed tzhe czat.", "Füttere sie.")
    replace = type(job.output).replace

    def crashing(path, target):
        if target.name == fatal:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(type(job.output), "replace", crashing)
        with pytest.raises(KeyboardInterrupt):
            job.run(catalogue(**NEW))
    job.run()
    assert json.loads(job.text)["c"] == "Fzeed tzhe dzog."
    job.run(catalogue(**OLD))
    assert json.loads(job.text)["c"] == "Füttere sie."


@pytest.mark.parametrize("suffix", ["json", "md", "html", "txt"])
@pytest.mark.parametrize("seed", range(5))
def test_random_histories_keep_each_correction_with_its_source(project, suffix, seed):
    chance = random.Random(seed)
    job = project(suffix)
    things = [
        f"{a} {b}" for a in ("red", "old", "wet") for b in ("cat", "car", "hat", "dog", "map")
    ]
    chance.shuffle(things)
    present = [things.pop() for _ in range(6)]
    corrections = {}

    def wanted(thing):
        return corrections.get(thing) or f"Tzake tzhe {thing[0]}z{thing[1:5]}z{thing[5:]}."

    def written(text_of):
        return WRITERS[suffix](**{each.replace(" ", ""): text_of(each) for each in present})

    for round in range(5):
        job.run(written(lambda thing: f"Take the {thing}."))
        assert job.text == written(wanted)
        for thing in chance.sample(present, 3):
            before = wanted(thing)
            corrections[thing] = f"Nimm {thing.upper()} mit, Fassung {round}."
            job.correct(before, corrections[thing])
        things.append(present.pop(chance.randrange(len(present))))
        present.insert(chance.randrange(len(present)), present.pop())
        present.insert(chance.randrange(len(present)), things.pop(chance.randrange(len(things))))


@pytest.mark.parametrize("seed", range(20))
def test_matches_are_equal_and_in_order(seed):
    chance = random.Random(seed)
    old, new = ([chance.randrange(2 + seed) for _ in range(chance.randrange(40))] for _ in "ab")
    found = diff.matches(old, new)
    assert all(old[i] == new[j] for i, j in found)
    assert all(list(side) == sorted(set(side)) for side in zip(*found, strict=True))
    assert diff.matches(old, old) == [(i, i) for i in range(len(old))]


def rewrite(path, member, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old.encode() in members[member]
    members[member] = members[member].replace(old.encode(), new.encode(), 1)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def words_in(path):
    with path.open("rb") as file:
        document = read_document(read_source(file, format_of(path)), format_of(path), None)
    return [
        "".join(each for each in slot.source if isinstance(each, str)) for slot in document.slots
    ]


def test_a_word_file_keeps_its_corrections_and_a_backup_of_its_layout(project, data):
    job = project("docx")
    job.source.write_bytes((data / "documents/docx/unstructured-handbook.docx").read_bytes())
    job.run()
    rewrite(job.output, "word/document.xml", "Tzrustee", "Treuhänder")
    corrected = words_in(job.output)
    rewrite(job.source, "word/document.xml", "INTRODUCTION", "Read this first")
    assert "correction" not in kinds(job.run())
    changed = [(a, b) for a, b in zip(corrected, words_in(job.output), strict=True) if a != b]
    assert ["Rzead tzhis fzirst" in new for _, new in changed] == [True]

    rewrite(job.output, "word/styles.xml", "<w:style ", "<!-- mine --><w:style ")
    restyled = job.output.read_bytes()
    rewrite(job.source, "word/document.xml", "Read this first", "Start here")
    assert "correction" in kinds(job.run())
    assert job.output.with_name("de.docx.~1~").read_bytes() == restyled
    assert any("Treuhänder" in text for text in words_in(job.output))


@pytest.mark.parametrize(
    "name",
    [
        "android/nowinandroid/values/strings.xml",
        "arb/pinball_en.arb",
        "ass/aegisub-format.ass",
        "docx/tika-features.docx",
        "html/mdn-wildlife.html",
        "markdown-mkdocs/material-content-tabs.md",
        "odt/okapi-features.odt",
        "pptx/tika-various.pptx",
        "strings/sparkle.strings",
        "vtt/ableplayer-it-access.vtt",
        "xcstrings/xcstrings-tool.xcstrings",
        "xliff-2/matecat-hotel.xlf",
        "xlsx/docling-comments.xlsx",
        "yaml/devise.en.yml",
    ],
)
def test_a_real_file_is_rebuilt_from_its_own_translation(bergamot, data, tmp_path, name):
    source = data / "documents" / name
    output = tmp_path / source.name
    record = tmp_path / f".{source.name}.dragoman"
    bergamot.translate_file(source, output, update=True)
    translated, recorded = output.read_bytes(), record.read_bytes()
    record.write_bytes(recorded.replace(b'"job":"', b'"job":"another'))
    result = bergamot.translate_file(source, output, update=True)
    assert (result.usage.prompt_tokens, result.warnings) == (0, [])
    assert (output.read_bytes(), record.read_bytes()) == (translated, recorded)


@pytest.mark.parametrize("review", [False, True])
@pytest.mark.parametrize("suffix", ["xlf", "po", "properties", "strings", "yml", "xml"])
def test_a_first_run_without_update_loses_no_correction(project, suffix, review):
    job = project(suffix)
    job.run(WRITERS[suffix](**OLD), update=False, review=review)
    job.correct("Czlose tzhe wzindow.", "Mach das Fenster zu.")
    job.correct("Gzo hzome.", "Geh heim.")
    source = WRITERS[suffix](n="Wash the car.", a=OLD["a"], b=OLD["b"])
    assert job.run(source, review=review).warnings == []
    assert job.sentences == ["Wash the car."]
    assert "Mach das Fenster zu." in job.text
    job.run(WRITERS[suffix](**OLD), review=review)
    assert "Geh heim." in job.text


@pytest.mark.parametrize("suffix", ["properties", "strings", "yml", "xml"])
def test_review_notes_that_no_record_knows_are_no_loss(project, suffix):
    job = project(suffix)
    job.run(WRITERS[suffix](**OLD), review=True)
    job.record.unlink()
    job.correct("Ozpen tzhe dzoor.", "Mach auf.")
    assert job.run(WRITERS[suffix](a=OLD["a"], b=OLD["b"])).warnings == []
    assert "Mach auf." in job.text


@pytest.mark.parametrize("old", ["Hallo {name}", "Hallo %1$s", "Hallo %(name)s"])
def test_a_translation_that_needs_a_lost_argument_is_not_taken_as_current(project, old):
    job = project("json")
    job.output.write_text(catalogue(a=old, b="Ade {{ name }}"), "utf-8")
    (warning,) = job.run(catalogue(a="Hello there", b="Goodbye {{name}}")).warnings
    assert old in warning.message
    assert json.loads(job.text) == {"a": "Hzello tzhere", "b": "Ade {{ name }}"}


def test_a_highlight_goes_once_its_paragraph_is_corrected_or_cleared(project):
    job = project("docx")
    job.source.write_bytes(docx(*map(run, OLD.values())))
    job.run(review=True)
    rewrite(job.output, "word/document.xml", '<w:highlight w:val="cyan"/>', "")
    rewrite(job.output, "word/document.xml", "Czlose tzhe wzindow.", "Mach zu.")
    rewrite(job.source, "word/document.xml", "Go home.", "Go away.")
    assert job.run().warnings == []
    paragraphs = tree(job.output.read_bytes(), "word/document.xml").iter(f"{W}p")
    assert [("".join(p.itertext()), p.find(".//{*}highlight") is not None) for p in paragraphs] == [
        ("Ozpen tzhe dzoor.", False),
        ("Mach zu.", False),
        ("Fzeed tzhe czat.", True),
        ("Gzo azway.", False),
    ]


def test_a_cells_mark_goes_once_it_is_corrected_or_cleared(project):
    job = project("xlsx")
    book = openpyxl.Workbook()
    for text in OLD.values():
        book.active.append([text])
    book.save(job.source)
    job.run(review=True)
    rewrite(job.output, "xl/worksheets/sheet1.xml", 'sqref="A1:A4"', 'sqref="A2:A4"')
    rewrite(job.output, "xl/worksheets/sheet1.xml", "Czlose tzhe wzindow.", "Mach zu.")
    rewrite(job.source, "xl/worksheets/sheet1.xml", "Go home.", "Go away.")
    job.run()
    sheet = openpyxl.load_workbook(job.output).active
    assert [str(each.sqref) for each in sheet.conditional_formatting] == ["A3"]
    assert sheet["A2"].value == "Mach zu."


def test_a_blocks_mark_in_a_book_goes_once_it_is_corrected_or_cleared(project):
    job = project("epub")
    job.source.write_bytes(epub("".join(f"<p>{text}</p>" for text in OLD.values())))
    job.run(review=True)
    rewrite(job.output, "a/pé 1.xhtml", ' class="machine-translation"', "")
    rewrite(job.output, "a/pé 1.xhtml", "Czlose tzhe wzindow.", "Mach zu.")
    rewrite(job.source, "a/pé 1.xhtml", "Go home.", "Go away.")
    assert job.run().warnings == []
    paragraphs = tree(job.output.read_bytes(), "a/pé 1.xhtml").iter("p")
    assert [(each.text, each.get("class")) for each in paragraphs] == [
        ("Ozpen tzhe dzoor.", None),
        ("Mach zu.", None),
        ("Fzeed tzhe czat.", "machine-translation"),
        ("Gzo azway.", None),
    ]
