"""The translation memory: matches, ranks, TMX, and several processes."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from dragoman import InputError, TranslationMemory
from dragoman.cli import main
from lxml import etree


@pytest.fixture
def memory(tmp_path):
    return TranslationMemory(tmp_path / "work.db")


def tmx(*pairs, target="de-DE"):
    units = "".join(
        f'<tu><tuv xml:lang="en-US"><seg>{source}</seg></tuv>'
        f'<tuv xml:lang="{target}"><seg>{translation}</seg></tuv></tu>'
        for source, translation in pairs
    )
    return f'<tmx version="1.4"><header srclang="en-US"/><body>{units}</body></tmx>'


def teach(memory, *pairs, **options):
    path = memory.path.with_suffix(".tmx")
    path.write_text(tmx(*pairs, **options), "utf-8")
    return memory.import_tmx(path)


def exported(memory):
    """The texts of each unit, as lxml reads them."""
    path = memory.path.with_name("out.tmx")
    memory.export_tmx(path)
    units = etree.parse(path).iter("tu")
    return [tuple("".join(seg.itertext()) for seg in unit.iter("seg")) for unit in units]


def test_a_match_skips_the_model_in_any_format(project, memory):
    project("md").run("Press the **STOP**\nbutton.\n", update=False, memory=memory.path)
    job = project("html")
    job.run("<p>Press the <em>STOP</em> button.</p><p>Go.</p>", update=False, memory=memory.path)
    assert job.sentences == ["Go."]
    assert job.text == "<p>Pzress tzhe <em>STOP</em> bzutton.</p><p>Gzo.</p>"


def test_the_models_translations_serve_only_the_same_options(project, memory):
    job = project("txt")
    job.run("Open the vault.\n", update=False, memory=memory)
    job.run(update=False, memory=memory, glossary={"vault": "Tresor"})
    assert "Tresor" in job.text


def test_a_doubtful_translation_keeps_its_warning(project, memory, script):
    job = project("txt")
    script(lambda sentence: "")
    first = job.run("Open the door.\n", update=False, memory=memory)
    second = job.run(update=False, memory=memory)
    assert second.usage.prompt_tokens == 0
    assert list(map(str, second.warnings)) == list(map(str, first.warnings)) != []


def test_a_person_outranks_the_model_and_a_correction_outranks_the_memory(project, memory):
    job = project("json")
    job.run('{"a": "Open it.", "b": "Close it."}', memory=memory)
    job.correct("Czlose izt.", "Mach zu.")
    teach(memory, ("Open it.", "Öffne es."), ("Close it.", "Schließe es."))
    job.run(memory=memory)
    assert (json.loads(job.text), job.sentences) == ({"a": "Öffne es.", "b": "Mach zu."}, [])
    other = project("txt")
    other.run("Close it.\n", memory=memory)
    assert other.text == "Mach zu.\n"


def test_a_match_stays_text_and_keeps_its_placeholders(project, memory):
    teach(memory, ("Stop", "&lt;script&gt; &amp; Co"), ("Hello {name}", "Hallo {Name}"))
    page = project("html")
    page.run("<p>Stop</p>", memory=memory)
    assert page.text == "<p>&lt;script&gt; &amp; Co</p>"
    messages = project("json")
    messages.run('{"a": "Hello {name}"}', memory=memory)
    assert "{name}" in messages.text


def test_another_language_or_region_is_no_match(project, memory):
    teach(memory, ("Open it.", "Ouvre-le."), target="fr")
    teach(memory, ("Close it.", "Schliesse es."), target="de-CH")
    job = project("txt")
    job.run("Open it.\nClose it.\n", memory=memory, target="de-DE")
    assert job.text == "Ozpen izt.\nCzlose izt.\n"


def test_tags_of_a_real_tmx_file_follow_their_words(project, memory, data):
    memory.import_tmx(data / "documents/tmx/okapi-inline-utf16.tmx")
    job = project("html")
    job.run("<p>The big <b>black</b> <u>cat</u> sleeps.</p>", memory=memory, target="fr")
    assert job.text == "<p>Le gros <u>chat</u> <b>noir</b> dors.</p>"


@pytest.mark.parametrize("name", ["inline-utf16", "paragraphs", "sentences"])
def test_real_tmx_files_go_out_and_in_again(memory, data, tmp_path, name):
    assert memory.import_tmx(data / f"documents/tmx/okapi-{name}.tmx") > 0
    memory.export_tmx(tmp_path / "first.tmx")
    again = TranslationMemory(tmp_path / "again.db")
    again.import_tmx(tmp_path / "first.tmx")
    again.export_tmx(tmp_path / "second.tmx")
    assert (tmp_path / "second.tmx").read_bytes() == (tmp_path / "first.tmx").read_bytes()


def test_the_models_work_is_still_the_models_after_an_export(project, memory, tmp_path):
    job = project("txt")
    job.run("Open it.\n", memory=memory)
    assert exported(memory) == [("Open it.", "Ozpen izt.")]
    other = TranslationMemory(tmp_path / "other.db")
    teach(other, ("Open it.", "Öffne es."))
    other.import_tmx(tmp_path / "out.tmx")
    assert exported(other) == [("Open it.", "Öffne es.")]


def test_it_learns_a_po_file_without_its_fuzzy_entries(project, memory, tmp_path):
    plural = 'msgid "%d file"\nmsgid_plural "%d files"\nmsgstr[0] "{}"\nmsgstr[1] "{}"\n\n'
    (tmp_path / "old.po").write_text(
        'msgid ""\nmsgstr "Language: de\\nPlural-Forms: nplurals=2; plural=n != 1;\\n"\n\n'
        '#, fuzzy\nmsgid "Close"\nmsgstr "Nah"\n\n' + plural.format("%d Datei", "%d Dateien")
    )
    assert memory.learn(tmp_path / "old.po", source="en", target="de") == 2
    job = project("po")
    job.run('msgid "Close"\nmsgstr ""\n\n' + plural.format("", ""), memory=memory)
    assert plural.format("%d Datei", "%d Dateien") in job.text
    assert "Nah" not in job.text


def test_it_learns_a_real_catalogue_by_its_keys(project, memory, data):
    english = data / "documents/i18next/excalidraw.en.json"
    german = data / "documents/i18next/excalidraw.de-DE.json"
    arguments = [memory.path, "learn", german, "--original", english, "--from", "en", "--to", "de"]
    assert main(["memory", *map(str, arguments)]) == 0
    job = project("json")
    job.run(english.read_text("utf-8"), update=False, memory=memory)
    labels = json.loads(job.text)["labels"]
    sources, wanted = (json.loads(each.read_bytes())["labels"] for each in (english, german))
    taught = [key for key, text in wanted.items() if text and text != sources.get(key, text)]
    taught = [key for key in taught if isinstance(wanted[key], str)]
    assert len(taught) > 100
    assert {key: labels[key] for key in taught} == {key: wanted[key] for key in taught}


def test_it_learns_only_the_corrections_of_an_updated_file(project, memory):
    job = project("md")
    job.run("Open it.\n\nClose it.\n")
    job.correct("Czlose izt.", "Mach zu.")
    memory.learn(job.output, job.source, source="en", target="de")
    assert exported(memory) == [("Close it.", "Mach zu.")]


def test_files_that_are_no_memory_are_refused_and_left_alone(memory, tmp_path):
    (tmp_path / "a.tmx").write_text(tmx(("Open", "Öffnen")) * 9, "utf-8")
    with closing(sqlite3.connect(tmp_path / "other.db")) as connection:
        connection.execute("CREATE TABLE things (name)")
    with closing(sqlite3.connect(memory.path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    for name, complaint in ("a.tmx", "imported"), ("other.db", "another"), ("work.db", "version 2"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=complaint):
            TranslationMemory(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_entities_in_tmx_are_refused(memory, tmp_path):
    (tmp_path / "a.tmx").write_text('<!DOCTYPE tmx [<!ENTITY a "b">]>' + tmx(("&a;", "c")))
    with pytest.raises(InputError, match="entit"):
        memory.import_tmx(tmp_path / "a.tmx")


IMPORT = """
import sys
from dragoman import TranslationMemory
for name in sys.argv[2:]:
    TranslationMemory(sys.argv[1]).import_tmx(name)
"""
DIE_BEFORE_THE_COMMIT = """
import os, sqlite3
class Dying(sqlite3.Connection):
    def executemany(self, *arguments):
        self.execute("PRAGMA cache_size = 1")  # So that the pages reach the file.
        super().executemany(*arguments)
        os._exit(9)
connect = sqlite3.connect
sqlite3.connect = lambda *given, **named: connect(*given, **named, factory=Dying)
"""


def test_several_processes_make_and_fill_one_memory(tmp_path):
    pairs = [(f"Source {number}", f"Ziel {number}") for number in range(60)]
    for number, pair in enumerate(pairs):
        (tmp_path / f"{number}.tmx").write_text(tmx(pair))
    command = [sys.executable, "-c", IMPORT, "shared.db"]
    shares = [[f"{number}.tmx" for number in range(first, 60, 3)] for first in range(3)]
    processes = [subprocess.Popen(command + share, cwd=tmp_path) for share in shares]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert sorted(exported(TranslationMemory(tmp_path / "shared.db"))) == sorted(pairs)


def test_a_crash_leaves_the_memory_as_it_was(memory, tmp_path):
    teach(memory, ("Open", "Öffnen"))
    (tmp_path / "big.tmx").write_text(tmx(*((f"Source {n}", f"Ziel {n}") for n in range(3000))))
    command = [sys.executable, "-c", DIE_BEFORE_THE_COMMIT + IMPORT, memory.path, "big.tmx"]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 9
    assert exported(memory) == [("Open", "Öffnen")]
