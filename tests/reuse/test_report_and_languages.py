"""The report page, and several target languages in one command."""

import json
from pathlib import Path

import html5lib
import pytest
from documents.archives import docx, run
from dragoman import InputError
from dragoman.cli import main

T5 = ["translate", "google-t5/t5-small", "--from", "en", "-q"]


def page_of(path):
    return html5lib.parse(path.read_bytes(), namespaceHTMLElements=False)


def rows_of(path):
    rows = page_of(path).findall(".//tbody/tr")
    return [["".join(cell.itertext()) for cell in row] for row in rows]


def test_the_report_lists_doubtful_passages_first_also_after_an_update(project, script, tmp_path):
    job = project("json")
    report = tmp_path / "report.html"
    script(lambda sentence: "" if "cat" in sentence else "Mach es auf.")
    job.run('{"a": "Open it.",\n"b": "Feed the cat."}', report=report)
    for _ in range(2):
        doubtful, sound = rows_of(report)
        assert doubtful[0].endswith("line 2, key 'b'")
        assert doubtful[1] == "Feed the cat."
        assert sound[1:] == ["Open it.", "Mach es auf.", "Model"]
        job.run(report=report)


def test_the_report_shows_where_a_word_file_has_tabs_and_fields(project, script, tmp_path):
    job = project("docx")
    script(lambda sentence: sentence.replace("Round", "Runde").replace("Page", "Seite"))
    page = f'<w:fldSimple w:instr="PAGE">{run("4")}</w:fldSimple>'
    job.source.write_bytes(
        docx(run("Round 1") + "<w:r><w:tab/></w:r>" + run("8"), run("Page ") + page)
    )
    job.run(report=tmp_path / "report.html")
    assert [row[1:3] for row in rows_of(tmp_path / "report.html")] == [
        ["Round 1\n8", "Runde 1\n8"],
        ["Page […]", "Seite […]"],
    ]


def test_text_in_the_report_stays_text(project, tmp_path):
    hostile = '</td></table><script>alert("a")</script><img src=x onerror=alert(1)> &amp; text'
    job = project("json")
    job.source = tmp_path / "<b>.json"
    job.output.write_text(json.dumps({hostile: f"{hostile}!"}))
    job.run(json.dumps({hostile: hostile}), report=tmp_path / "report.html")
    ((place, source, translation, _),) = rows_of(tmp_path / "report.html")
    assert ("<b>.json" in place, source, translation) == (True, hostile, f"{hostile}!")
    assert not {each.tag for each in page_of(tmp_path / "report.html").iter()} & {"script", "img"}


def test_a_report_takes_the_place_of_no_other_file(project, tmp_path):
    job = project("json")
    for path in job.source, job.output, tmp_path / "work.db":
        with pytest.raises(InputError):
            job.run('{"a": "Open"}', report=path, memory=tmp_path / "work.db")
    assert [path.name for path in tmp_path.iterdir()] == ["en.json"]


def test_a_file_goes_to_each_language(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("en.json").write_text('{"a": "Good night."}')
    assert main([*T5, "--to", "de, fr", "-i", "en.json", "-o", "locales/{lang}/app.json"]) == 0
    found = {path.parent.name: path.read_text() for path in Path("locales").glob("*/app.json")}
    assert found == {"de": '{"a": "Gute Nacht."}', "fr": '{"a": "Bonne nuit."}'}


def test_a_folder_does_not_take_its_translations_for_sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("docs").mkdir()
    Path("docs/a.md").write_text("Good night.\n")
    command = [*T5, "-i", "docs", "-o", "docs/{lang}", "--update", "--report", "docs/report.html"]
    for targets in "de,fr", "de,fr", "de":
        assert main([*command, "--to", targets]) == 0
        assert len(rows_of(Path("docs/report.html"))) == len(targets.split(","))
    assert sorted(map(str, Path("docs").rglob("*.md"))) == [
        "docs/a.md",
        "docs/de/a.md",
        "docs/fr/a.md",
    ]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--to", "de,fr", "-o", "out.json"], "must hold {lang}"),
        (["--to", "de,fr"], "must hold {lang}"),
        (["--to", "de", "--update"], "needs an output file"),
        (["--to", "de,fr", "-o", "{lang}.json", "--glossary", "terms.csv"], "same terms"),
        (["--to", "de,en", "-o", "{lang}.json"], "is an input too"),
    ],
)
def test_what_cannot_be_meant_is_refused_first(tmp_path, monkeypatch, capsys, arguments, complaint):
    monkeypatch.chdir(tmp_path)
    Path("en.json").write_text('{"a": "The ferry"}')
    Path("terms.csv").write_text("ferry,Fähre\n", "utf-8")
    assert main([*T5, "-i", "en.json", *arguments]) == 2
    assert complaint in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["en.json", "terms.csv"]


def test_a_string_catalogue_gains_its_languages_in_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Path("a.xcstrings")
    path.write_text('{"sourceLanguage": "en", "strings": {"Good night.": {}}}')
    command = [*T5, "--to", "de,fr", "-i", path.name, "-o", path.name, "--update"]
    assert main(command) == 0
    path.write_text(path.read_text().replace("Gute Nacht.", "Schlaf gut."))
    assert main(command) == 0
    found = json.loads(path.read_text())["strings"]["Good night."]["localizations"]
    values = {language: each["stringUnit"]["value"] for language, each in found.items()}
    assert values == {"de": "Schlaf gut.", "fr": "Bonne nuit."}
    assert list(Path().iterdir()) == [path]


def test_androids_folders_spell_a_region_in_their_own_way(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.xml").write_text('<resources><string name="a">Good night.</string></resources>')
    assert main([*T5, "--to", "de,fr-CA", "-i", "a.xml", "-o", "values-{lang}/a.xml"]) == 0
    assert sorted(map(str, Path().glob("values*"))) == ["values-de", "values-fr-rCA"]


def test_an_update_says_when_it_has_no_record_to_go_by(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("en.json").write_text('{"a": "Good night."}')
    Path("de.json").write_text('{"a": "Schlaf gut."}')
    command = [each for each in T5 if each != "-q"]
    for _ in range(2):
        assert main([*command, "--to", "de", "-i", "en.json", "-o", "de.json", "--update"]) == 0
    assert capsys.readouterr().err.count("has no record yet") == 1
