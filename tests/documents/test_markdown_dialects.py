"""The syntax of site generators, and what their own parsers make of a translation."""

import random
import re

import html5lib
import markdown
import pytest
import yaml
from documents.copying import reworded
from documents.hostile_markup import write_hostile_text
from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.footnote import footnote_plugin

EXTENSIONS = ["admonition", "attr_list", "def_list", "footnotes", "md_in_html", "tables", "toc"]
EXTENSIONS += [
    f"pymdownx.{name}"
    for name in [
        "arithmatex",
        "caret",
        "details",
        "emoji",
        "keys",
        "mark",
        "superfences",
        "tabbed",
        "tilde",
    ]
]
MKDOCS = markdown.Markdown(
    extensions=EXTENSIONS, extension_configs={"pymdownx.tabbed": {"alternate_style": True}}
)
COMMONMARK = MarkdownIt("js-default", {"html": True}).use(footnote_plugin).use(deflist_plugin)
GITHUB = MarkdownIt("js-default", {"html": True}).use(anchors_plugin, max_level=6)
ANCHOR = re.compile(r'<a id="[^"]*"></a>| \{#[\w-]*\}')


def mkdocs(text):
    return MKDOCS.reset().convert(text)


def dogs(sentence):
    return sentence.replace("dog", "Hund")


def shape(page):
    def walk(element):
        fixed = {name: element.get(name) for name in ("class", "href", "src")}
        code = element.text if element.tag == "code" else ""
        return str(element.tag), str(fixed), code, sorted(map(walk, element))

    return walk(html5lib.parse(page, namespaceHTMLElements=False))


# In these, every "dog" is prose and every "cat" is not.
READ_AND_UNREAD = [
    # MkDocs
    '!!! cat "A dog"\n\n    The dog.\n\n        cat\n',
    "!!! note cat\n    The dog.\nA dog.\n",
    '???+ tip "A *dog*"\n\n    === "A dog"\n\n        The dog.\n',
    '=== "A dog"\n\n    The dog.\n\n===+ "My dog"\n\n    - A dog\n',
    "1.  A dog\n\n    !!! cat\n\n        The dog.\n",
    "/// cat | A dog\n    type: cat\n\nThe dog.\n///\n",
    "A dog\n: The dog.\n\nOne dog\nMy dog\n:   The dog.\n\n    Its dog.\n",
    "A dog :material-cat-circle:{ .cat } is :cat: here.",
    "[A dog](cat){ .cat--primary } and ![a dog](cat){ width=cat } here.",
    "A ==dog== and a ^^dog^^ press ++ctrl+cat++ now.",
    '<div class="cat" markdown>\n- A [dog](cat)\n</div>\n',
    '--8<-- "a cat.md"\n\n--8<--\ncat one\ncat two\n--8<--\n\n*[cat]: A dog\n',
    "::: cat.house\n    options:\n      heading: cat\n\nA dog\n{ .cat }\n",
    "A [dog][cat.house] and $cat$ or \\(cat^2\\).\n\n$$\ncat\n\n+ cat\n$$\n\n\\[\ncat\n\\]\n",
    "A dog[^cat]\n\n[^cat]:\n    The dog.\n",
    '``` py title="A dog"\ncat\n```\n\n``` title="cat"\ncat\n```\n',
    # Docusaurus
    ":::cat A dog\nThe dog.\n:::\n\n::::cat[A dog]{.cat}\n\nThe dog.\n\n::::\n",
    '<Tabs values={[{a: "cat"}]}>\n<Tab value="cat" label="A dog">\nA [dog](cat)\n</Tab>\n',
    "A dog {/* cat */} is <b style={{cat: 1}}>a dog</b>.\n\n## A dog {#cat}\n",
    # Hugo and Jekyll
    '{{< cat src="a cat" caption="A dog" >}}\nThe dog.\n{{< /cat >}}\n',
    "{{< highlight go >}}\ncat := 1\n\ncat++\n{{< /highlight >}}\nA dog.\n",
    "{% highlight go %}\ncat := 1\n{% endhighlight %}\n\n{% if cat %}\nA dog.\n{% endif %}\n",
    'See [the dog]({{< ref "a cat" >}}) and {{% param "a cat" %}} or [a dog]({{ cat }}/cat).',
    "> [!cat] A dog\n> The dog.\n",
    # MyST
    "```{note} A dog\n:class: cat\n\nThe dog.\n```\n",
    "```{code-block} cat\n:caption: A dog\ncat\n```\n",
    "::::{tab-set}\n:::{tab-item} A dog\nThe dog.\n:::\n::::\n\n:::{toctree}\ncat\n:::\n",
    "```{figure} cat.png\n---\nname: cat\n---\nThe dog.\n```\n\n(cat)=\nA dog.\n\n% A cat\n",
    "See {ref}`dog <cat>`, :ref:`dog <cat>` and {py:func}`cat` now.",
    # HTML among Markdown
    '<div translate="no">\n\nA cat.\n\n</div>\n\nA dog.\n',
    '> <p\n> title="A dog" class="a cat">\n> The dog.</p>\n',
    'A dog <span translate="no">*cat* ![cat](a)</span> at https://a.example/cat_~a now.',
]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("text", READ_AND_UNREAD)
def test_prose_is_translated_and_syntax_is_not(t5_small, script, text, newline):
    script(lambda sentence: dogs(sentence).replace("cat", "Katze"))
    text = text.replace("\n", newline)
    assert t5_small.translate(text, format="markdown").text == dogs(text)


@pytest.mark.parametrize(
    "text",
    [
        "<Tabs>\n    <Tab label='A dog'>\n        The dog.\n\n        - A dog\n    </Tab>\n",
        "A dog is {cat.map((cat) => { return cat })} here.",
        "A dog \\{a\\} and {cat} or &lt;a.",
        "<div>\nA [dog](cat)\n</div>\n\n<>\nA dog\n</>\n\n<!-- A\n\ncat -->\n",
        "{cat.map((cat) => (\n\n  <li>cat</li>\n\n))}\n\nA dog\n",
    ],
)
def test_mdx_has_javascript_and_no_indented_code(t5_small, script, text):
    script(lambda sentence: dogs(sentence).replace("cat", "Katze"))
    assert t5_small.translate(text, format="mdx").text == dogs(text)


@pytest.mark.parametrize("term", ["a: b", "yes", "#1", "- a", 'a "b" \\', "[a]", "*a", "12"])
@pytest.mark.parametrize(
    "value", ["vault", "'vault'", '"vault" # A note', ">\n  vault", "|-\n  vault"]
)
def test_front_matter_holds_the_translation_as_a_string(t5_small, script, value, term):
    script(lambda sentence: sentence)
    text = f"---\nslug: vault\ntitle: {value}\nlang: en\nmenu:\n  title: vault\n---\n"
    result = t5_small.translate(text, format="markdown", glossary={"vault": term}).text
    expected = {"slug": "vault", "title": term, "lang": "de", "menu": {"title": "vault"}}
    assert yaml.safe_load(result.removesuffix("---\n")) == expected


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_front_matter_is_found_with_any_line_ends(newline):
    page = "---\ntitle: A dog\nslug: dog\n---\n\nThe dog\n"
    expected = "---\ntitle: A cat\nslug: dog\n---\n\nThe cat\n"
    result = reworded(page.replace("\n", newline), "markdown", "cat")
    assert result == expected.replace("\n", newline)


def test_a_rule_at_the_top_is_no_front_matter(t5_small, script):
    script(dogs)
    text = "---\n\nA dog.\n\n---\n"
    assert t5_small.translate(text, format="markdown").text == dogs(text)


@pytest.mark.parametrize("render", [mkdocs, GITHUB.render])
def test_headings_keep_their_ids(t5_small, script, render):
    script(dogs)
    text = "# A dog\n\n## A dog\n\n## My dog - a café! ##\n\nThe `dog_house` dog\n---\n\n## Cats\n"
    before, after = (
        re.findall(r'\bid="(.*?)"', render(each))
        for each in (text, t5_small.translate(text, format="markdown").text)
    )
    assert len(before) == 5
    assert set(before) <= set(after)


@pytest.mark.parametrize("start", ["+++\n+++\n", "---\nsidebar_position: 1\n---\n", "{{< a >}}\n"])
def test_a_generator_that_drops_html_gets_an_explicit_id(t5_small, script, start):
    script(dogs)
    result = t5_small.translate(f"{start}\n## A dog\n", format="markdown").text
    assert result.endswith("## A Hund {#a-dog}\n")


def test_hugo_leaves_dashes_out_of_an_id(t5_small, script):
    script(dogs)
    result = t5_small.translate("+++\n+++\n## Method 1 -- A dog\n", format="markdown").text
    assert result.endswith(" {#method-1--a-dog}\n")


def test_a_warning_names_its_line(t5_small, script):
    script(lambda sentence: "")
    text = "---\ntitle: Good morning\n---\n\n- 1\n- Good night\n\n<p>\n1\n<p>Good day\n"
    places = [each.place for each in t5_small.translate(text, format="markdown").warnings]
    assert [(each.line, each.key) for each in places] == [(2, "title"), (6, None), (10, None)]


LAYOUTS = ["{}", "## {}", "- {}\n- End", "1. {}", "> {}", "{}\n===", "Term\n:   {}", "{}\n:   End"]
LAYOUTS += ["| a | b |\n|-|-|\n| {} | c |", "a | b\n-|-\n{} | c", "A[^1]\n\n[^1]: {}"]
MKDOCS_LAYOUTS = ['!!! note "{}"\n\n    End', "??? tip\n\n    {}", '=== "Tab"\n\n    {}']
WORDS = ["red boat", "Stop.", "it is", "*old oar*", "**a big _wet_ sail**", "`a`", "[the map](a)"]
WORDS += ["![A boat](a)", "&lt;div a", "\\{a\\}", "\\[a\\]: b", "<b>my rope</b>", "a \\* b"]
MKDOCS_WORDS = ["==new paint==", ":smile:", "[Go now](a){ .b }", "++ctrl+a++", "H~2~O"]


@pytest.mark.parametrize(
    ("render", "layouts", "words"),
    [(COMMONMARK.render, LAYOUTS, WORDS), (mkdocs, LAYOUTS + MKDOCS_LAYOUTS, WORDS + MKDOCS_WORDS)],
    ids=["markdown-it", "python-markdown"],
)
def test_hostile_text_never_changes_the_tree(t5_small, script, monkeypatch, render, layouts, words):
    generator = random.Random(4)
    texts = [
        generator.choice(layouts).format(" ".join(generator.choices(words, k=1 + n % 5))) + "\n"
        for n in range(300)
    ]
    write_hostile_text(t5_small, script, monkeypatch)
    results = [each.text for each in t5_small.translate(texts, format="markdown")]
    changed = [
        (text, result)
        for text, result in zip(texts, results, strict=True)
        if shape(render(ANCHOR.sub("", result))) != shape(render(text))
    ]
    assert not changed
    assert sum("Hund" in result for result in results) > 0.9 * len(texts)


@pytest.mark.parametrize("opener", ["!!! note", "???+ note", "!!! note inline end"])
def test_a_box_without_a_title_gets_the_translation_of_its_own(t5_small, script, opener):
    script(lambda sentence: sentence.replace("Note", "Hinweis"))
    text = f"{opener}\n\n    17\n"
    result = t5_small.translate(text, format="md").text
    assert mkdocs(result) == mkdocs(text).replace(">Note<", ">Hinweis<") != mkdocs(text)


@pytest.mark.parametrize("opener", ['!!! note ""', "!!! our-own-style"])
def test_a_box_that_hides_its_title_gets_none(t5_small, script, opener):
    script(lambda _: "Hinweis")
    text = f"{opener}\n\n    17\n"
    assert t5_small.translate(text, format="md").text == text


@pytest.mark.parametrize(
    "block",
    ["- A dog\n    - The dog", "```sh\n    cat  a\n\n    cat b\n    ```", "</Step>\n    <Step>"],
)
def test_an_indented_block_ends_a_paragraph_of_mdx(t5_small, script, block):
    script(dogs)
    text = f"<Step>\n    My dog:\n    {block}\n</Step>\n"
    assert t5_small.translate(text, format="mdx").text == dogs(text)


@pytest.mark.parametrize("render", [COMMONMARK.render, mkdocs])
@pytest.mark.parametrize("layout", ["{}", "## {}", "- {}", "| a |\n|-|\n| {} |"])
def test_plain_sentences_which_are_not_read_back_are_never_syntax(render, layout):
    chance = random.Random(layout)
    words = ["import", "Note", "www", "http", "é", "1", " ", " ", " ", *",?!'’()-.:", "--"]
    for _ in range(150):
        text = "A" + "".join(chance.choices(words, k=chance.randrange(8))).rstrip()
        written = ANCHOR.sub("", reworded(layout.format("dog") + "\n", "markdown", text))
        assert shape(render(written)) == shape(render(layout.format("dog") + "\n")), text
