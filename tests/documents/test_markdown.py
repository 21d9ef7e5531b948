import pytest
from dragoman import InputError
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

PARSER = MarkdownIt("js-default", {"html": True}).use(footnote_plugin).use(front_matter_plugin)
CODE = {"fence", "code_inline", "code_block", "front_matter"}


def shape(text):
    def walk(node):
        children = [walk(each) for each in node.children if each.type not in ("text", "softbreak")]
        if node.is_root:
            return children
        order = sorted(children, key=str) if node.type == "inline" else children
        return node.type, node.tag, node.attrs, node.type in CODE and node.content, order

    return walk(SyntaxTreeNode(PARSER.parse(text)))


def test_a_readme_parses_to_the_same_tree(published, sample):
    text = sample("readme.md")
    result = published.translate(text, format="markdown").text
    assert shape(result) == shape(text)
    for syntax in ["- [ ] ", "> [!NOTE]\n> ", "][rules]", "|---|--:|", '<p align="center">']:
        assert syntax in result
    for words in ["# The island", "tea and cake", "list of", "Monday", "green", "She answers"]:
        assert words not in result


def test_a_wrapped_paragraph_is_one_sentence(t5_small, script):
    seen = script(lambda _: "Ja")
    assert t5_small.translate("> We left the\n> keys inside.\n", format="md").text == "> Ja\n"
    assert seen == ["We left the keys inside."]


@pytest.mark.parametrize(
    "term",
    [
        "1. Mai",
        "- ja",
        "# ja",
        "*ja*",
        "[a](b)",
        "<b>",
        "a | b",
        "`a`",
        "&amp;",
        "ja #",
        "> a",
        "---",
    ],
)
@pytest.mark.parametrize("layout", ["{}\n", "## {}\n", "- {}\n", "| a |\n|---|\n| {} |\n"])
def test_translated_text_never_becomes_syntax(t5_small, script, term, layout):
    script(lambda sentence: sentence)
    text = layout.format("vault")
    result = t5_small.translate(text, format="markdown", glossary={"vault": term}).text
    assert shape(result) == shape(text)
    inline = [token for token in PARSER.parse(result) if token.type == "inline"][-1]
    assert "".join(child.content for child in inline.children) == term


def test_emphasis_that_asterisks_cannot_mark_becomes_html(t5_small):
    result = t5_small.translate(
        "**one**two", format="markdown", glossary={"one": "「一」", "two": "二"}
    )
    assert PARSER.renderInline(result.text) == "<strong>「一」</strong>二"


def test_nesting_past_the_limit_is_refused(t5_small):
    with pytest.raises(InputError, match="levels deep"):
        t5_small.translate(">" * 200 + " Hello", format="markdown")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_toml_front_matter_is_kept(t5_small, script, newline):
    script(lambda sentence: sentence.replace("dog", "Hund"))
    text = '+++\ntitle = "A dog"\n\ndraft = false\n+++\nThe dog.\n'.replace("\n", newline)
    assert t5_small.translate(text, format="markdown").text == text.replace("The dog", "The Hund")
