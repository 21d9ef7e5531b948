import random
from xml.etree import ElementTree

import pytest
from dragoman import InputError
from dragoman.formats import xml
from dragoman.formats.document import Document


def parse(source, prefixes=None):
    return xml.parse(source, Document(), prefixes)


def random_element(rng, depth=0):
    """Its spelling, and that of each element in it, in order."""
    attributes = rng.choice(["", ' a="é>/"', ' a = \'"/>\' b="😀"\r\n'])
    if depth > 3 or rng.random() < 0.2:
        return [f"<e{attributes}/>"]
    content = ""
    inside = []
    for _ in range(rng.randrange(4)):
        content += rng.choice(["", "ü😀", "&amp;&#233;\r\n", "<![CDATA[<e/>]]>", "<!--> <e>-->"])
        content += rng.choice(["", "<?p <e>?>", "/>"])
        spellings = random_element(rng, depth + 1)
        content += spellings[0]
        inside += spellings
    return [f"<e{attributes}>{content}</e{rng.choice(['', ' '])}>", *inside]


def walk(element):
    yield element
    for child in element.elements("e"):
        yield from walk(child)


@pytest.mark.parametrize("seed", range(50))
def test_elements_know_their_spelling_and_text(seed):
    spellings = random_element(random.Random(seed))
    root = parse("<?xml version='1.0'?><!-- é -->" + spellings[0])
    assert [element.raw for element in walk(root)] == spellings
    assert root.text == "".join(ElementTree.fromstring(spellings[0]).itertext())
    assert all(each.start_tag + each.inner + each.end_tag == each.raw for each in walk(root))


def test_names_do_not_depend_on_the_prefixes_of_the_file():
    root = parse('<x:a xmlns:x="u" x:b="1" xml:lang="en"><c xmlns="v"/></x:a>', {"u": "w"})
    assert (root.name, root.prefix, root.get("w:b"), root.get("xml:lang")) == (
        "w:a",
        "x:",
        "1",
        "en",
    )
    assert root.find("{v}:c").raw == '<c xmlns="v"/>'


def test_edits_leave_the_rest_as_it_is_spelt():
    source = "<?xml version='1.0' encoding='latin1'?><a  b='1' c='2'><d /><!--n--></a >"
    root = parse(source)
    inner = root.find("d")
    edits = [inner.replacing_content("x"), inner.setting("e", "<"), root.setting("b", "'")]
    assert str(xml.edited(source, [*edits, root.setting("c", None)])) == (
        "<?xml version='1.0' encoding='UTF-8'?><a  b='&apos;'><d e=\"&lt;\" >x</d><!--n--></a >"
    )
    assert root.find(xml.COMMENT).raw == "<!--n-->"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "entity 'b'"),
        ('<!DOCTYPE a [<!ENTITY b SYSTEM "b.txt">]><a>&b;</a>', "entity 'b'"),
        ('<!DOCTYPE a SYSTEM "a.dtd"><a>&b;</a>', "entity 'b'"),
        ("<a>\n<b></a>", "line 2 is not well-formed XML: mismatched tag"),
        ("<a>\ud800</a>", "not well-formed"),
        ("", "no element found"),
        ("<a>" * 1000, "nested more than"),
    ],
)
def test_refusals(source, cause):
    with pytest.raises(InputError, match=cause):
        parse(source)


@pytest.mark.parametrize("seed", range(20))
def test_a_visit_gives_the_outermost_elements_that_have_handlers(seed):
    rng = random.Random(seed)
    wanted = [random_element(rng)[0] for _ in range(5)]
    source = "<r>" + "".join(f'<o a="ü">😀<!--é-->{each}</o>x' for each in wanted) + "</r>"
    found = []
    xml.visit(source, Document(), {}, {xml.ROOT: found.append, "e": found.append})
    assert [found[0].start_tag, *(each.raw for each in found[1:])] == ["<r>", *wanted]
    texts = ["".join(ElementTree.fromstring(each).itertext()) for each in wanted]
    assert [each.text for each in found[1:]] == texts


def test_a_visit_refuses_deep_nesting_that_it_does_not_build():
    with pytest.raises(InputError, match="nested more than"):
        xml.visit("<o>" * 201 + "</o>" * 201, Document(), {}, {})
