"""PO and JSON message files."""

import gettext
import io
import json
import os
import re
import string
import subprocess

import pytest
from babel.messages.pofile import read_po
from dragoman import InputError
from dragoman.formats import read_document

SLAVIC = "n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2"
RUSSIAN = f'msgid ""\nmsgstr "Plural-Forms: nplurals=3; plural={SLAVIC};\\nLanguage: de\\n"\n\n'


def catalogue(text):
    return read_po(io.BytesIO(text.encode()), abort_invalid=True)


def compiled(text):
    """The messages as a program gets them, after `msgfmt --check` has passed them, fuzzy or not."""
    command = ["msgfmt", "--check", "--use-fuzzy", "-o", "-", "-"]
    run = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    assert run.returncode == 0, run.stderr.decode() + text
    return gettext.GNUTranslations(io.BytesIO(run.stdout))


def copied(text, format, language):
    """What a model that copies its input would make of a file, for any target language."""
    return str(read_document(text, format, language).content)


def test_a_catalogue_is_filled_and_keeps_all_else(published, sample):
    text = sample("messages.po")
    result = published.translate(text, format="po").text
    before, after = (
        catalogue(text.replace("INTEGER; plural=EXPRESSION", "2; plural=0")),
        catalogue(result),
    )
    for old, new in list(zip(before, after, strict=True))[1:]:
        for field in ["id", "context", "locations", "auto_comments", "flags"]:
            assert getattr(new, field) == getattr(old, field)
        assert new.string != new.id
        assert all(new.string) if new.pluralizable else new.string
    assert (str(after.locale), after.num_plurals) == (
        published.target,
        {"de": 2, "pt": 3}[published.target],
    )
    assert after.get("_Save the file", "menu").string.count("_") == 1
    assert '#~ msgid "Good night."\n#~ msgstr ""' in result


@pytest.mark.needs("msgfmt")
def test_msgfmt_accepts_every_message(published, sample, tmp_path):
    result = published.translate(sample("messages.po"), format="po").text
    command = ["msgfmt", "--check", "--statistics", "-o", tmp_path / "out.mo", "-"]
    run = subprocess.run(
        command, input=result.encode(), capture_output=True, env=os.environ | {"LC_ALL": "C"}
    )
    assert (run.returncode, run.stderr) == (0, b"4 translated messages.\n")


def test_existing_translations_are_kept(t5_small, script):
    seen = script(lambda _: "Neu")
    text = (
        'msgid "Boat"\nmsgstr "Kahn"\n\n#, fuzzy\nmsgid "Ship"\nmsgstr "Pott"\n\n'
        'msgid "Dog"\nmsgid_plural "Dogs"\nmsgstr[0] "Hund"\nmsgstr[1] ""\n'
    )
    result = catalogue(t5_small.translate(text, format="po").text)
    assert [each.string for each in result][1:] == ["Kahn", "Pott", ("Hund", "Neu")]
    assert seen == ["Dogs"]


@pytest.mark.parametrize(
    ("singular", "first"),
    [("%d boat", "%d boat"), ("One boat", "%d boat"), ("The only boat", "%d boats")],
)
def test_a_form_that_also_serves_21_shows_the_number(t5_small, script, singular, first):
    seen = script(lambda sentence: sentence)
    text = f'{RUSSIAN}msgid "{singular}"\nmsgid_plural "%d boats"\nmsgstr[0] ""\n'
    result = catalogue(t5_small.translate(text, format="po").text)
    assert result[singular].string == (first, "%d boats", "%d boats")
    assert {"22 boats", "25 boats"} <= set(seen)


@pytest.mark.parametrize("above", ["", "#, c-format\n", '#. Note\n#| msgid "Old"\n'])
def test_a_doubtful_translation_is_marked_fuzzy_and_named(t5_small, script, above):
    script(lambda _: "")
    result = t5_small.translate(f'{above}msgid "Only a dog"\nmsgstr ""\n', format="po")
    assert catalogue(result.text)["Only a dog"].fuzzy
    assert result.warnings[0].place[:2] == (above.count("\n") + 1, "Only a dog")


@pytest.mark.parametrize(("flag", "written"), [("c-format", "Nur 5 %%"), ("no-wrap", "Nur 5 %")])
def test_a_percent_sign_is_escaped_in_a_format_string(t5_small, script, flag, written):
    script(lambda _: "Nur 5 %")
    result = t5_small.translate(f'#, {flag}\nmsgid "Only 5 percent"\nmsgstr ""\n', format="po")
    assert catalogue(result.text)["Only 5 percent"].string == written


@pytest.mark.needs("msgfmt")
@pytest.mark.parametrize(
    ("language", "groups"),
    [("ru", [[1, 21], [2, 23], [0, 5, 11]]), ("ro", [[1], [0, 2, 19], [20]]), ("ja", [[0, 1, 2]])],
)
def test_a_template_gets_the_plural_rule_of_the_target(language, groups):
    text = (
        '#, fuzzy\nmsgid ""\nmsgstr "Language: \\nPlural-Forms: nplurals=2; plural=n!=1;\\n"\n\n'
        'msgid "%d dog"\nmsgid_plural "%d dogs"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    )
    result = copied(text, "po", language)
    rule = compiled(result).plural
    assert [{rule(n) for n in group} for group in groups] == [{i} for i in range(len(groups))]
    assert "fuzzy" not in result


def test_a_catalogue_keeps_every_byte_that_is_not_translated(t5_small, script):
    script(lambda _: "Hund")
    text = (
        '#  Odd  spacing\n#\nmsgid ""\nmsgstr "X-B: 1\\n" "Language: de\\nX-A: 2\\n"\n'
        '"content-type: text/plain; charset=utf-8\\n"\n\n\n#: b.c:2 a.c:1\n#= sticky\n#, no-wrap\n'
        'msgid   "Bo" "at"\nmsgstr "Ka"\n  "hn\\x21"\n#, fuzzy\n#~ msgid "a"\n#~ msgstr "b"\n'
        'msgid "D"\n"og"\nmsgstr ""'
    )
    assert t5_small.translate(text, format="po").text == text[:-2] + '"Hund"'


@pytest.mark.needs("msgfmt")
@pytest.mark.parametrize("seed", range(20))
def test_no_model_breaks_a_catalogue(hostile_model, seed):
    text = r"""
#, c-format
msgid "%s sold %d of the %-5.2f tons, 100%% of %<PRIu64> in all\n"
msgstr ""

#, python-format
msgid "One old dog of %(name)s"
msgid_plural "%(count)d old dogs of %(name)s"
msgstr[0] ""

#, python-brace-format
msgid "The \"dog\" of {name} is {age:>3} years old"
msgstr ""

#, python-format
msgid "An old dog"
msgstr ""

msgid "Pictures (*.png *.jpg);;All files (*)"
msgstr ""

msgid "The old dog sleeps in the sun and\nsnores"
msgstr ""

msgid "&Open the door"
msgstr ""
""".replace("of %<PRIu64> ", "of %lu ")
    messages = compiled(hostile_model(seed).translate(text, format="po").text)
    braces = messages.gettext('The "dog" of {name} is {age:>3} years old')
    assert {name for _, name, *_ in string.Formatter().parse(braces)} - {None} == {"name", "age"}
    assert messages.gettext("An old dog") % ()
    assert "17" in messages.ngettext("One old dog of %(name)s", "", 17) % {"count": 17, "name": ""}
    pictures, others = messages.gettext("Pictures (*.png *.jpg);;All files (*)").split(";;")
    assert pictures.endswith("(*.png *.jpg)")
    assert others.endswith("(*)")
    assert messages.gettext("&Open the door").count("&") == 1


@pytest.mark.parametrize("seed", range(20))
def test_no_model_adds_syntax_to_a_json_message(hostile_model, seed):
    messages = {
        "i18next": "The dog of {{name}} is <1>very old</1>, says $t(vet)",
        "vue": "no old dogs | one old dog | {count} old dogs at @:place.home",
        "plain": 'An "old" dog',
    }
    syntax = re.compile(r"\{\{.*?\}\}|\{.*?\}|</?\w+>|\$t\(\w+\)|@:[\w.]*\w|\||%[sd(]")
    result = json.loads(hostile_model(seed).translate(json.dumps(messages), format="json").text)
    assert list(result) == list(messages)
    for key, message in messages.items():
        assert sorted(syntax.findall(result[key])) == sorted(syntax.findall(message))


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Use ``a`` dog, or ``b`` dog.", "Use ``a`` Hund, or ``b`` Hund."),
        (
            "See :ref:`dog <dog>` and :class:`dog`.",
            "See :ref:`Hund <dog>` and :class:`dog`.",
        ),
        (
            "See `the dog <https://a.org/dog>`__ and `dog`_::",
            "See `the Hund <https://a.org/dog>`__ and `dog`_::",
        ),
        ("A :term:`dog`", "A :term:`Hund <dog>`"),
        ("A dog (*.dog);;Any dog (*)", "A Hund (*.dog);;Any Hund (*)"),
        ("{0} no dog|[1,*] :count dog", "{0} no Hund|[1,*] :count Hund"),
        ("A dog of {name}{'@'}{host}", "A Hund of {name}{'@'}{host}"),
        ("true", "true"),
        ("A dog at @:dog.home", "A Hund at @:dog.home"),
        ("A <a title='{dog}'>dog</a> in '{dog}'", "A <a title='{dog}'>Hund</a> in '{dog}'"),
        ("Your %(name)s &dog", "Your %(name)s Hun&d"),
    ],
)
def test_what_a_program_reads_in_a_message_stays(t5_small, script, message, expected):
    script(lambda sentence: sentence.replace("dog", "Hund").replace("true", "wahr"))
    assert json.loads(t5_small.translate(json.dumps([message]), format="json").text) == [expected]


@pytest.mark.parametrize(
    ("message", "said"), [("Save 50% now", "%50 indirim"), ("5 dollars", "$5")]
)
def test_a_price_or_a_percentage_is_no_syntax(t5_small, script, message, said):
    script(lambda _: said)
    assert json.loads(t5_small.translate(json.dumps(message), format="json").text) == said


def test_a_message_that_is_a_date_pattern_never_reaches_the_model():
    patterns = ["ddd d", "h hh", "dddd", "EEE, d MMM", "d. MMMM", "hh:mm A"]
    words = ["h m", "HDD", "MM", "Add"]
    document = read_document(json.dumps(patterns + words), "json", "de")
    assert [slot.source for slot in document.slots] == [[word] for word in words]
    assert json.loads(document.output()) == patterns + words


def test_a_wrapped_message_is_translated_whole_and_keeps_its_lines(t5_small, script):
    seen = script(lambda sentence: sentence.replace("dog", "Hund"))
    message = "This part of the site requires that\n  your dog is old.\nred\ndog\n"
    (result,) = json.loads(t5_small.translate(json.dumps([message]), format="json").text)
    assert "This part of the site requires that your dog is old." in seen
    assert re.fullmatch(r"This.*\S\n  \S.*old\.\nred\nHund\n", result)


@pytest.mark.parametrize(
    ("language", "stem", "suffixes"),
    [
        ("ro", "dogs_", "one few other"),
        ("ar", "dogs_", "one zero two few many other"),
        ("de", "dogs_", "one other"),
        ("pl", "", "one few many other"),
        ("it", "dogs_ordinal_", "one many other"),
    ],
)
def test_i18next_keys_get_every_plural_suffix_of_the_target(language, stem, suffixes):
    def spelt(messages):
        return json.dumps({"pets": messages, "kind_other": "Other", "other": "More"}, indent=2)

    def text(suffix):
        return "{{count}} dog" if suffix == "one" else "{{count}} dogs"

    source = spelt({stem + suffix: text(suffix) for suffix in ["one", "other"]})
    assert copied(source, "json", language) == spelt({stem + s: text(s) for s in suffixes.split()})


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("fr", {"a_one": "Yesterday", "a_zero": "{{count}} days ago"}),
        ("ru", {"a_one": "{{count}} days ago"}),
    ],
)
def test_a_singular_without_its_count_is_shown_for_1_alone(language, expected):
    text = '{"a_one": "Yesterday", "a_other": "{{count}} days ago"}'
    assert json.loads(copied(text, "json", language)).items() >= expected.items()


def test_notes_for_translators_are_context_and_stay(t5_small, script):
    script(lambda sentence: sentence.replace("dog", "Hund"))
    notes = {"description": "A dog", "placeholders": {"dog": {"content": "$1", "example": "dog"}}}
    text = json.dumps({"dog": {"message": "A dog for $1, $dog$", **notes}})
    assert t5_small.translate(text, format="json").text == text.replace("A dog for", "A Hund for")
    assert read_document(text, "json", "de").slots[0].context == "A dog"


def test_a_warning_names_its_line_and_key(t5_small, script):
    script(lambda _: "")
    result = t5_small.translate('{"a": {\n"b": [1,\n"The dog"]}}', format="json")
    assert result.warnings[0].message.startswith("Line 3, key 'a.b[1]': ")


def test_a_file_states_the_target_language_and_direction():
    source = {"locale": "en-US", "dir": "ltr", "choices": [{"lang": "fr", "dir": "ltr"}]}
    result = json.loads(copied(json.dumps(source), "json", "ar"))
    assert result == source | {"locale": "ar", "dir": "rtl"}


def test_json_changes_only_its_string_values(published, sample):
    text = sample("messages.json")
    result = published.translate(text, format="json").text
    values = re.compile(r'"(?:[^"\\]|\\.)*"(\s*:)?')
    assert values.sub(lambda m: m[0] if m[1] else "", result) == values.sub(
        lambda m: m[0] if m[1] else "", text
    )
    before, after = json.loads(text), json.loads(result)
    assert [key for key in before if before[key] == after[key]] == ["@Good morning", "site", "none"]
    assert "{user}" in after["Good morning"]
    assert re.fullmatch(r"\{count, plural,( \S+ \{[^{}]+\})+\}", after["boats"])
    assert "boat" not in after["boats"]


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("json", '{"a": "b",\n}', "line 2"),
        ("json", "[" * 100_000, "too deeply"),
        ("json", "[" + "0," * 1_000_000 + "0]", "too many"),
        ("json", json.dumps(["{a, select, other {b}}" + "c" * 50_000]), "over 50,000 characters"),
        ("json", json.dumps("{a, select, other {" * 21 + "}}" * 21), "more than 20 deep"),
        ("json", '[\n"A dog \\ud83d"]', "line 2 escapes half"),
        ("json", '{"sourceLanguage": "en", "strings": {}}', "Xcode"),
        ("json", '{"name": "a", "version": "1", "scripts": {}}', "npm"),
        ("po", 'msgid "Boat"\n\nmsgid "Ship"\nmsgstr ""\n', "line 3"),
        ("po", 'msgid "Boat"\nmsgstr ""\nmsgid "Ship"\n', "line 3"),
        ("po", 'msgid "Boat\nmsgstr ""\n', "line 1"),
        ("po", 'msgstr "Boot"\nmsgid "Boat"\n', "not a valid PO"),
        ("po", "/etc/hostname", "not a valid PO"),
        ("po", 'msgid ""\nmsgstr "Language: fr\\n"\n\nmsgid "a"\nmsgstr "b"\n', "into fr, not de"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_catalogue_is_refused(t5_small, format, text, message):
    with pytest.raises(InputError, match=message):
        t5_small.translate(text, format=format)


def test_numeric_escapes_keep_their_meaning(t5_small, script):
    script(lambda sentence: sentence.replace("dog", "Hund"))
    text = (
        'msgid "\\033[1mA dog\\033[0m"\nmsgstr ""\n\n'
        '# C:\\apps\nmsgid "bell\\a \\\\033"\nmsgstr "caf\\303\\251\\x0a"\n'
    )
    result = t5_small.translate(text, format="po").text
    assert 'msgid "\\033[1mA dog\\033[0m"\nmsgstr "\\033[1mA Hund\\033[0m"' in result
    assert '# C:\\apps\nmsgid "bell\\a \\\\033"\nmsgstr "caf\\303\\251\\x0a"' in result


def test_a_file_declares_the_target_language(t5_small):
    assert t5_small.translate('{"en": {"it": 1}}', format="json").text == '{"de": {"it": 1}}'
    assert t5_small.translate('{"@@locale": "en"}', format="json").text == '{"@@locale": "de"}'


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "ending",
    [
        "\n# Local Variables:\n# mode: po\n\n#. End\n",
        "# vim: ft=po",
        '\n#, fuzzy\n#~| msgid "Cat"\n#~ msgid "Cats"\n#~ msgstr "Katzen"\n\n# The end\n',
    ],
)
def test_comments_after_the_last_message_are_kept(t5_small, script, ending, newline):
    script(lambda _: "Hund")
    text = f'msgid "Dog"\nmsgstr ""\n{ending}'.replace("\n", newline)
    result = t5_small.translate(text, format="po").text
    assert result.endswith(text.replace('""', '"Hund"'))


def test_an_extension_may_have_comments_and_keys_of_its_own(t5_small, script):
    script(lambda sentence: sentence.replace("dog", "Hund"))
    entry = '{"message": "A dog at https://a.org", "description": "dog", "owner": "dog team"}'
    text = f'// A "dog"\n{{"a": /* "dog" */ {entry}}}'
    assert t5_small.translate(text, format="json").text == text.replace("A dog", "A Hund")
    with pytest.raises(InputError, match="line 2 has a comment"):
        t5_small.translate('{\n// dog\n"a": "dog"}', format="json")
