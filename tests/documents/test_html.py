import random
import re
from collections import Counter

import html5lib
import pytest

BUTTON = (
    '<p>Press <b>the <i>green</i></b> button<br><img src="a.png">'
    " &amp; run <code>make all</code>.</p>"
)
TEXT_ATTRIBUTES = {"alt", "title", "content", "lang"}


def tree(page):
    return html5lib.parse(page, namespaceHTMLElements=False)


def shape(element):
    """Tags, attributes and nesting. Siblings in a sentence may change places."""
    fixed = {k: k in TEXT_ATTRIBUTES or v for k, v in element.attrib.items()}
    return str(element.tag), sorted(fixed.items()), sorted(map(shape, element), key=str)


def test_inline_tags_stay_nested_around_their_words(published):
    result = published.translate(BUTTON, format="html")
    assert shape(tree(result.text)) == shape(tree(BUTTON))
    assert re.search("<i>(grüne[n]?|verde)</i>", result.text)
    assert "<code>make all</code>" in result.text
    assert "&amp;amp;" not in result.text


def test_tags_do_not_break_up_a_sentence(t5_small, script):
    seen = script(lambda sentence: sentence)
    assert t5_small.translate(BUTTON, format="html").text == BUTTON
    assert seen[0] == "Press the green button"


def test_tags_follow_their_words_when_the_order_changes(bergamot):
    result = bergamot.translate("I saw a <b>red</b> <i>house</i> yesterday.", format="html")
    assert "<i>casa</i> <b>vermelha</b>" in result.text


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ('Read <a>"the rules"</a><!--x--> today.', '<a>"as regras"</a><!--x--> hoje'),
        ("Open the door <i></i> and wait.", "porta <i></i> e "),
        ("He came <img> and she left.", "veio <img> e "),
    ],
)
def test_quotes_icons_and_comments_stay_by_their_words(bergamot, page, expected):
    assert expected in bergamot.translate(page, format="html").text


def test_a_page_keeps_its_structure_and_its_code(published, sample):
    page = sample("page.html")
    result = published.translate(page, format="html").text
    before, after = tree(page), tree(result)
    assert shape(after) == shape(before)
    for path in [".//style", ".//script", ".//code", ".//pre", ".//span"]:
        assert after.find(path).text == before.find(path).text
    for path in [".//title", ".//h1", ".//td", ".//nav/a", ".//p/a"]:
        assert after.find(path).text not in (before.find(path).text, None)
    assert after.find(".//img").get("alt") != before.find(".//img").get("alt")
    assert after.get("lang") == published.target
    assert "<h1 class=title>" in result
    assert "<!-- A note for the editors -->" in result


def test_plain_text_is_neither_parsed_nor_escaped(published):
    assert re.fullmatch(r"(?i)\w+ < b (&|e|und) c", published.translate("a < b & c").text)


def test_what_the_model_writes_stays_text(t5_small, script):
    script(lambda sentence: f"'{sentence}' & \"ja\"")
    page = "<p title='A vault'>A vault &lt;script&gt;</p>"
    result = t5_small.translate(page, format="html", glossary={"vault": "<img src=x>"})
    (paragraph,) = tree(result.text).find("body")
    assert (len(paragraph), paragraph.get("title")) == (0, "'A <img src=x>' & \"ja\"")
    assert paragraph.text == "'A <img src=x> <script>' & \"ja\""


@pytest.mark.parametrize(
    ("page", "sentences"),
    [
        ('<p translate="no">Keep<p>Go', ["Go"]),
        ("<div class='a notranslate'><div>Keep</div>Keep</div>Go", ["Go"]),
        ("<p><code>keep</p><p>Go", ["Go"]),
        ("<a>Home</a> | <a>Our prices</a>", ["Home", "Our prices"]),
        ("<span>Price</span><span>Free</span>", ["Price", "Free"]),
        ("<b>H</b>ello\n  there", ["Hello there"]),
        ("<b>One. Two</b> three.", ["One.", "Two three."]),
        ('<input type=submit value="Send"><input value="Keep">', ["Send"]),
    ],
)
def test_the_model_reads_what_a_person_would(t5_small, script, page, sentences):
    seen = script(lambda _: "Ja")
    t5_small.translate(page, format="html")
    assert seen == sentences


def test_tag_soup_keeps_every_tag(t5_small, script):
    generator = random.Random(1)
    tags = ["<b>", "</b>", "<i>", "</i>", "<p>", "</p>", "<br>", "<img>", "<a>", "</a>", "<!--c-->"]
    words = ["red ", "Boat", " is ", ". ", "&amp; ", "{a} ", "\n", "<![x]>"]
    script(lambda sentence: " ".join(reversed(sentence.split())))
    pages = ["".join(generator.choices(tags + words * 2, k=14)) for _ in range(100)]
    pages += ["<b>" * 3000 + "deep" + "</b>" * 3000, "late <b", "<![", "a</"]
    for page, result in zip(pages, t5_small.translate(pages, format="html"), strict=True):
        assert Counter(re.findall("<[^<>]*>", result.text)) == Counter(re.findall("<[^<>]*>", page))


def test_nested_tags_keep_their_tree_whatever_the_model_says(t5_small, script):
    generator = random.Random(2)

    def content(names):
        parts = []
        for _ in range(generator.randrange(4)):
            if names and generator.random() < 0.5:
                parts.append(f"<{names[0]}>{content(names[1:])}</{names[0]}>")
            else:
                parts.append(generator.choice(["red ", "Boat", " is. ", "<img>", "{a} ", "<br>"]))
        return "".join(parts)

    script(lambda sentence: " ".join(generator.choices([*sentence.split(), "Haus"], k=3)))
    pages = [f"<p>Go {content(['b', 'i', 'u'])} {content(['a', 's'])}</p>" for _ in range(150)]
    for page, result in zip(pages, t5_small.translate(pages, format="html"), strict=True):
        assert shape(tree(result.text)) == shape(tree(page))


@pytest.mark.parametrize(
    "page",
    [
        '<p>A dog <?php if ($a->b) echo "dog"; ?> here</p>',
        "<p>A dog named <%= pet.name %> here</p>",
        "<p>{% if n > 1 && m %}A dog here{% endif %}</p>",
        "<p>A dog named {{ a > b }} here</p>",
        '<img alt="A dog named <%= name %> here">',
        '<meta name="keywords" content="charset=latin1"><p>A dog here</p>',
    ],
)
def test_template_code_is_neither_translated_nor_escaped(t5_small, script, page):
    script(lambda sentence: sentence.replace("dog", "Hund").replace("here", "hier"))
    expected = page.replace("A dog", "A Hund").replace("here", "hier")
    assert t5_small.translate(page, format="html").text == expected


def test_an_xml_declaration_names_the_encoding_of_the_output(t5_small):
    page = '<?xml version="1.0" encoding="ISO-8859-1"?><html></html>'
    assert t5_small.translate(page, format="html").text == page.replace("ISO-8859-1", "utf-8")
