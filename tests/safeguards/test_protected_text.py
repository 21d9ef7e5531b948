"""Emoji, rare characters, numbers, placeholders, addresses and terms."""

import random
import re

import pytest
from dragoman import TranslationError, Translator
from dragoman.text import spans
from scripted_decoder import PREFIX, kinds

PLACEHOLDERS = ["{user}", "%1$s", "%(count)d", "{{folder}}", "${price}"]
GREETING = "Hello {user}, %1$s sent %(count)d files to {{folder}} for ${price}."


def test_emoji_survive_and_end_nothing(published):
    result = published.translate("We won 🎉 See you at 8 👩🏽‍🚀 Bring cake 🇮🇳")
    assert re.fullmatch(r"\w.* 🎉 \w.*8.* 👩🏽‍🚀 \w.* 🇮🇳", result.text)
    assert "cake" not in result.text


def test_terminal_colours_stay_around_their_words(bergamot):
    result = bergamot.translate("\x1b[31mError:\x1b[0m the door is closed.\a")
    assert result.text == "\x1b[31mErro:\x1b[0m a porta está fechada.\a"


@pytest.mark.parametrize("signs", ["*", "**", "***", "_", "**_", "~~"])
def test_emphasis_stays_tight_around_its_word(bergamot, signs):
    result = bergamot.translate(f"It is {signs}very{signs[::-1]} good.", strict=True)
    plain = bergamot.translate("It is very good.").text
    assert result.text == plain.replace("muito", f"{signs}muito{signs[::-1]}") != plain


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("A **very *good*** dog.", ["A very good dog."]),
        ('*Go home. Stay there.* Is it *"far"*?', ["Go home.", "Stay there.", 'Is it "far"?']),
        ("Open _the read_me file_ now.", ["Open the read_me file now."]),
        ("Compute 2*3*4 and a * b * c.", None),
        ("Pass *args and **kwargs to __init__ here.", None),
        ("Prices* and terms* apply to ____ only.", None),
    ],
)
def test_only_paired_signs_are_emphasis(t5_small, script, text, read):
    seen = script(lambda sentence: sentence)
    assert t5_small.translate(text).text == text
    assert seen[: len(read or [text])] == (read or [text])


def test_the_words_between_emoji_reach_the_model(t5_small, script):
    seen = script(lambda sentence: "Um 8" if "8" in sentence else "Ja")
    t5_small.translate("We won 🎉 See you at 8 👩🏽‍🚀 Bring 🎂 cake 🇮🇳")
    assert seen == ["We won", "See you at 8", "Bring cake"]


@pytest.mark.parametrize(
    ("text", "carried"),
    [
        ("Ms Đặng wrote “x ≤ 5” — see 鷹.", ["Đặng", "≤", "鷹"]),
        ("Use {a} if b < c.", ["{a}", "<"]),
        ("The room has 10² tiles.", ["10²"]),
    ],
)
def test_characters_outside_the_vocabulary_are_carried_over(published, text, carried):
    result = published.translate(text)
    assert not re.search("<unk>|⁇|▁|\ufffd", result.text)
    assert [result.text.count(each) for each in carried] == [1] * len(carried)
    assert len(re.findall('["“”„«»]', result.text)) == len(re.findall("[“”]", text))


def test_a_word_that_the_model_cannot_read_is_flagged(t5_small):
    assert kinds(t5_small.translate("下雨了。")) == ["unknown_characters"]
    assert kinds(t5_small.translate("Ms Đặng is naïve.")) == []


def test_an_account_is_identical_and_numbers_keep_their_digits(published):
    result = published.translate("Pay 1,100,007.55 to account NL0033300071 by 2031-03-09.")
    assert result.text.count("NL0033300071") == 1
    digits = re.sub(r"(?<=\d)[., ](?=\d)", "", result.text)
    assert kinds(result) or all(each in digits for each in ["110000755", "2031", "9"])


@pytest.mark.parametrize(
    ("source", "said", "flagged"),
    [
        ("Pay 1,100,007.55 now.", "Zahle 1.100.007,55 jetzt.", False),
        ("Pay 1,100,007.55 now.", "Zahle 1.100.000,55 jetzt.", True),
        ("Pay 12000 now.", "Zahle 12 000 jetzt.", False),
        ("Pay 3.5 now.", "Zahle 35 jetzt.", True),
        ("Pay by 2031-03-09.", "Zahle bis 9.3.2031.", False),
        ("Come at 10 p.m. today.", "Komm heute um 22 Uhr.", False),
        ("Take 5 of the 5 boats.", "Nimm 5 der Boote.", True),
        ("Take 17 boats.", "Nimm 71 Boote.", True),
    ],
)
def test_a_changed_number_is_flagged(t5_small, script, source, said, flagged):
    script(lambda _: said)
    result = t5_small.translate(source)
    assert (result.text, kinds(result)) == ((source, ["number"]) if flagged else (said, []))


def test_a_long_number_that_changes_is_carried_around_the_model(t5_small, script):
    script(lambda sentence: sentence.replace("Ticket", "Karte").replace("817", "818"))
    assert t5_small.translate("Ticket 90817", strict=True).text == "Karte 90817"


@pytest.mark.parametrize(("digits", "expected"), [("latin", "25 {a1}"), ("native", "२५ {a1}")])
def test_the_script_of_digits_is_a_choice(digits, expected):
    with Translator("google-t5/t5-small", "en", "hi", source_prefix=PREFIX) as pretending_hindi:
        assert expected in pretending_hindi.translate("Gate 25 {a1}", digits=digits).text


def test_placeholders_come_out_byte_for_byte(published):
    result = published.translate(GREETING)
    assert [result.text.count(each) for each in PLACEHOLDERS] == [1] * 5
    rest = re.sub("|".join(map(re.escape, PLACEHOLDERS)), "", result.text)
    assert not re.search(r"[\d{}%$]|files", rest)


@pytest.mark.parametrize(
    "kept",
    [
        "%s",
        "%5.2f",
        "%lld",
        "%@",
        "%1",
        "%%",
        "%PATH%",
        "%{name}",
        "{0}",
        "{}",
        "{x:>8.2f}",
        "{{{raw}}}",
        "$HOME",
        "&nbsp;",
        ":smile:",
        "snake_case",
        "--dry-run",
        "print()",
        "@ada",
        "#topic",
        "/usr/local/bin",
        "C:\\Temp\\a.txt",
        "ada@example.org",
        "www.example.org/a_(b)",
        "`ls`",
        "<file>",
        "<br/>",
        "<ID1>",
        "X1",
    ],
)
def test_syntax_of_every_kind_survives(t5_small, kept):
    result = t5_small.translate(f"Please send {kept} to {{user}} today.")
    assert (result.text.count(kept), result.text.count("{user}")) == (1, 1)
    assert "heute" in result.text


@pytest.mark.parametrize(
    "decoder",
    [lambda _: "Hallo, Dateien gesendet.", lambda sentence: f"{sentence} Ja {sentence.split()[1]}"],
    ids=["dropped", "doubled"],
)
def test_a_marker_that_the_model_mishandles_is_put_right_and_flagged(t5_small, script, decoder):
    script(decoder)
    result = t5_small.translate(GREETING)
    assert [result.text.count(each) for each in PLACEHOLDERS] == [1] * 5
    assert len(re.findall(r"\d", result.text)) == 1
    assert "placeholder" in kinds(result)


def test_a_sentence_that_loses_its_placeholder_stays_in_the_source_language(t5_small, script):
    script(lambda _: "Ich gab das Buch und ging nach Hause.")
    text = "I gave the book to {user} and went home."
    result = t5_small.translate(text)
    assert (result.text, kinds(result)) == (text, ["placeholder"])


def test_a_lost_term_goes_where_the_model_expects_it(t5_small, script):
    script(lambda _: "Ich gab das Buch und ging nach Hause.")
    result = t5_small.translate("I gave the book to Ann and went home.", keep=["Ann"])
    assert (result.text, kinds(result)) == ("Ich gab das Buch Ann und ging nach Hause.", ["term"])


def test_a_placeholder_for_a_number_is_read_as_one(bergamot):
    assert bergamot.translate("We found %d boats.").text.endswith(" %d barcos.")


def test_placeholders_without_numbers_keep_their_order(t5_small, script):
    script(lambda sentence: " ".join(reversed(sentence.split())))
    result = t5_small.translate("%s sent %d")
    assert (result.text, kinds(result)) == ("%s sent %d", ["placeholder"])
    assert t5_small.translate("%1$s sent %2$d", strict=True).text == "%2$d sent %1$s"


def test_addresses_are_identical_and_cut_no_sentence(published):
    kept = ["green.door@example.org", "read_me.txt", "https://example.org/red-house/open?day=7&x=1"]
    result = published.translate("Write to {}, read {} and visit {}.".format(*kept))
    assert [result.text.count(each) for each in kept] == [1, 1, 1]
    assert len(result.segments) == 1


def test_the_last_full_stop_is_no_part_of_an_address(t5_small, script):
    script(lambda sentence: sentence.removeprefix("Visit ").replace(".", " besuchen."))
    result = t5_small.translate("Visit https://example.org/open?day=7.")
    assert result.text == "https://example.org/open?day=7 besuchen."


@pytest.mark.parametrize(
    "options",
    [
        {"glossary": {"vault": "Tresor"}, "keep": ["Blue Otter"]},
        {"glossary": {"vault": "Tresor", "Blue Otter": None, "Otter": "Marder"}},
    ],
)
def test_terms_are_fixed_or_kept_and_the_longest_wins(published, options):
    text = "Open the vault in Blue Otter. The roof is vaulted."
    result = published.translate(text, **options)
    first, second = result.segments
    assert "term" not in kinds(result)
    assert re.search(r"\bTresor\b.*\bBlue Otter\b", first.text)
    assert second.text == published.translate("The roof is vaulted.").text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("the vault", "the cofre"),
        ("Vault", "Cofre"),
        ("THE VAULT", "THE COFRE"),
        ("an Apple, an apple", "an Firma, an apple"),
        ("see vault.txt", "see vault.txt"),
    ],
)
def test_terms_follow_the_case_of_the_text(t5_small, script, text, expected):
    script(lambda sentence: sentence)
    assert t5_small.translate(text, glossary={"vault": "cofre", "Apple": "Firma"}).text == expected


def test_a_term_that_could_not_be_placed_is_flagged(t5_small, script):
    script(lambda _: "Mach es auf.")
    with pytest.raises(TranslationError) as raised:
        t5_small.translate("Open the vault.", glossary={"vault": "Tresor"}, strict=True)
    assert kinds(raised.value.result) == ["term"]
    assert "Tresor" in raised.value.result.text


def test_alternatives_are_safeguarded_too(t5_small):
    result = t5_small.translate("Hello {user}, the <b>boat</b> is late 🎉", n_best=3)
    assert len(result.alternatives) == 2
    for each in result.alternatives:
        assert re.search(r"\{user\}.*<b>\w.*</b>.* 🎉$", each.text)


@pytest.mark.parametrize(
    "code",
    [
        "translatedText",
        "inputText.length",
        "readFile(path, options)",
        "std::vector",
        "Foo::Bar",
        ".NET",
        "@Model.Name",
        "[[ error ]]",
        "h:mm",
    ],
)
def test_a_name_from_code_survives_a_model_that_would_change_it(t5_small, script, code):
    script(lambda sentence: sentence.replace("Use", "Nimm").replace(code, "Hund"))
    assert t5_small.translate(f"Use {code} here.").text == f"Nimm {code} here."


@pytest.mark.parametrize(
    ("text", "language"), [("ngoLwesihlanu", "zu"), ("i bhFrainc", "ga"), ("5 kWh, a[i]", "en")]
)
def test_prose_that_resembles_code_is_not_protected(text, language):
    assert spans.find(text, language) == []


@pytest.mark.parametrize(
    "name", ["Input.GetKeyDown", "System.Collections.Generic", "gameObject.GetComponent"]
)
def test_a_dotted_name_is_one_word_and_ends_no_sentence(bergamot, name):
    result = bergamot.translate(f"Open the {name} method.")
    assert len(result.segments) == 1
    assert sorted(result.text.removesuffix(".").split()) == sorted(["Abra", "o", "método", name])


def test_a_dotted_name_before_its_arguments_is_protected():
    assert [str(each.tag) for each in spans.find("Call Debug.Log(text) now.")] == ["Debug.Log"]


@pytest.mark.parametrize(
    "text", ["We left Paris.The rest stayed.", "It is on YouTube.Watch it.", "Done.File(s) saved."]
)
def test_a_missing_space_after_a_full_stop_makes_no_name(text):
    assert spans.find(text) == []


@pytest.mark.parametrize("name", ["code", "kbd", "samp", "tt"])
def test_an_element_of_code_in_a_text_is_kept_whole(t5_small, script, name):
    script(lambda sentence: sentence.replace("Run", "Starte").replace("push", "Stoß"))
    code = f'<{name}>git push -d "a b" %s</{name}>'
    result = t5_small.translate(f"Run {code} here.", glossary={"git": "Depp"})
    assert (result.text, result.warnings) == (f"Starte {code} here.", [])


@pytest.mark.parametrize("wrapper", ["{}", "<![CDATA[{}]]>"])
def test_an_element_of_code_in_a_message_is_kept_whole(t5_small, script, wrapper):
    script(lambda sentence: sentence.replace("Run", "Starte").replace("curl", "Locke"))
    message = wrapper.format("Run <tt>curl -d %1$s</tt> here.")
    source = f'<resources><string name="a">{message}</string></resources>'
    assert t5_small.translate(source, format="android").text == source.replace("Run", "Starte")


def test_values_keep_their_order_around_an_element_of_code(t5_small, script):
    script(lambda sentence: " ".join(reversed(sentence.split())))
    text = "Copy %s with <code>cp %d</code> now"
    assert re.findall("%[sd]", t5_small.translate(text).text) == ["%s", "%d"]


def test_bbcode_and_escaped_line_ends_do_not_reach_the_model(t5_small, script):
    seen = script(lambda sentence: sentence)
    text = "A [b]big[/b] dog\\nSee [url=a.html]the cat[/url]"
    assert t5_small.translate(text).text == text
    assert seen[:2] == ["A big dog", "See the cat"]


@pytest.mark.parametrize("idiom", ["3rd party", "3rd-party"])
def test_an_ordinal_in_an_idiom_is_no_number(bergamot, idiom):
    assert "de terceiros" in bergamot.translate(f"Use {idiom} apps.", strict=True).text


def test_a_gloss_in_the_place_of_a_plural_ending_is_flagged(t5_small, script):
    script(lambda _: "Datei (auf Englisch) löschen?")
    assert kinds(t5_small.translate("Delete the file(s)?")) == ["punctuation"]


def test_a_word_that_only_loops_stays(t5_small, script):
    script(lambda _: "Gras Gras Gras Gras")
    result = t5_small.translate("Wed")
    assert (result.text, kinds(result)) == ("Wed", ["repetition"])


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("I.\tThe dog", "I.\tThe Hund"),
        ("<a>I.\tThe dog</a>", "<a>I.\tThe Hund</a>"),
        ("I) The dog", "I) The Hund"),
        ("I see the dog.", "Ich see the Hund."),
    ],
)
def test_the_label_of_a_list_is_no_word(t5_small, script, source, expected):
    script(lambda sentence: sentence.replace("I", "Ich").replace("dog", "Hund"))
    assert t5_small.translate(source).text == expected


def test_the_quick_search_finds_what_the_whole_pattern_does():
    words = """
        MM MMMM yyyy YYYY EEEE HH mm ss a , . : - / ; ;; ( ) * _ word fooBar x1 1A 2024 NL003 www.
        http:// @ # % %s { } {{ }} < > <b> $ ` | .NET .com 😀 ² 中文 рф [b] [/b] :: -- &amp;
        Ab.Cd( Ab.CdEf
    """
    parts = words.split() + [" "] * 15
    generator = random.Random(1)
    for _ in range(2000):
        text = "".join(generator.choices(parts, k=generator.randint(2, 14)))
        expected = [match.span() for match in spans._PROTECTED.finditer(text)]
        assert [match.span() for match in spans._matches(text)] == expected, text
