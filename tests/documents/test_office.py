import random
import re
from collections import Counter
from io import BytesIO
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import docx as python_docx
import openpyxl
import pptx
import pytest
from documents.archives import (
    ODF,
    W,
    docx,
    epub,
    field,
    odt,
    pack,
    passages,
    rewritten,
    run,
    saved,
    tree,
    unpack,
)
from documents.hostile_markup import write_hostile_text
from docx.enum.text import WD_COLOR_INDEX
from dragoman import InputError
from dragoman.formats import read_document
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.comments import Comment
from openpyxl.formatting.rule import CellIsRule
from openpyxl.styles import PatternFill
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.table import Table

BOLD = "<w:b/>"
DELETION = "<w:del><w:r><w:delText>old words</w:delText></w:r></w:del>"
BOOKMARK = '<w:bookmarkStart w:id="0"/><w:bookmarkEnd w:id="0"/>'
TAB = "<w:r><w:tab/></w:r>"
TEXT = f"{{{ODF}:text:1.0}}"


def link(content):
    return f'<w:hyperlink w:anchor="a">{content}</w:hyperlink>'


def body(data):
    return tree(data, "word/document.xml")[0]


def words(element):
    return "".join(text.text for text in element.iter(f"{W}t"))


def styled_letters(data):
    """Each letter of a Word file, with whether it is bold, italic, underlined or a link."""
    root = body(data)
    linked = {each for link in root.iter(f"{W}hyperlink") for each in link.iter(f"{W}r")}
    return [
        (letter, each in linked, [each.find(f"{W}rPr/{W}{name}") is None for name in "biu"])
        for each in root.iter(f"{W}r")
        for text in each.findall(f"{W}t")
        for letter in (text.text or "").upper()
        if not letter.isspace()
    ]


# Word


@pytest.mark.parametrize(
    ("paragraph", "expected"),
    [
        (run("The bo") + "<w:proofErr/>" + run("at", '<w:lang w:val="en-GB"/>'), "The boat"),
        (run("The bo") + BOOKMARK + DELETION + run("at"), "The <bookmark/><del/>boat"),
        (run("A ") + run("red", BOLD) + run(" ") + run("one", BOLD), "A <b>red one</b>"),
        (run("All ", BOLD) + run("bold", BOLD), "All bold"),
        (run("5 m") + run("2", '<w:vertAlign w:val="superscript"/>'), "5 m<sup>2</sup>"),
        (run("Page ") + field("PAGE", run("3")), "Page <field/>"),
        (run("On ") + field("DATE", run("May 1")), "On <field/>"),
        (run("See ") + field(" REF a ", run("the boat")), "See <field>the boat</field>"),
        (
            link(run("Boats") + TAB + field("PAGEREF a", run("3"))),
            "<link>Boats<tab/><field/></link>",
        ),
        (run("I, ") + run("    ", "<w:u/>") + run(" agree"), "I, <blank/> agree"),
        (run("o", '<w:rFonts w:ascii="Wingdings"/>') + run(" Yes"), "<t/> Yes"),
    ],
    ids=range(11),
)
def test_runs_become_one_sentence(paragraph, expected):
    assert passages(docx(paragraph), "docx") == [expected]


def test_bold_and_links_follow_their_words(bergamot):
    paragraph = run("Press the gr") + run("een", "<w:noProof/>") + run(" button", BOLD)
    paragraph += run(" and open the ") + link(run("red")) + run(" door.")
    result = bergamot.translate(docx(paragraph), format="docx")
    root = body(result.data)
    assert words(root) == bergamot.translate("Press the green button and open the red door.").text
    bold = [words(each) for each in root.iter(f"{W}r") if each.find(f"{W}rPr/{W}b") is not None]
    assert bold in (["botão"], ["o botão"])
    assert words(root.find(f".//{W}hyperlink")) == "vermelha"


@pytest.mark.parametrize("name", ["tika-features", "tika-claim-form", "unstructured-handbook"])
def test_each_letter_keeps_its_style(data, name):
    before = (data / "documents" / "docx" / f"{name}.docx").read_bytes()
    assert styled_letters(rewritten(before, "docx")) == styled_letters(before)


def test_headers_tables_comments_and_the_language():
    document = python_docx.Document()
    document.add_comment(document.add_paragraph().add_run("Body"), "Remark")
    document.add_table(1, 1).cell(0, 0).text = "Cell"
    document.sections[0].header.paragraphs[0].text = "Head"
    output = rewritten(saved(document), "docx", language="pt-BR")
    document = python_docx.Document(BytesIO(output))
    assert document.paragraphs[0].text == "BODY"
    assert document.tables[0].cell(0, 0).text == "CELL"
    assert document.sections[0].header.paragraphs[0].text == "HEAD"
    assert [comment.text for comment in document.comments] == ["REMARK"]
    assert {each.get(f"{W}val") for each in tree(output, "word/styles.xml").iter(f"{W}lang")} == {
        "pt-BR"
    }


def test_word_turns_to_the_right_and_back():
    source = docx('<w:pPr><w:keepNext/><w:jc w:val="left"/></w:pPr>' + run("A", BOLD + "<w:lang/>"))
    arabic = rewritten(source, "docx", lambda text: "قارب Red Star جديد", language="ar")

    def names(element):
        return " ".join(child.tag.removeprefix(W) for child in element)

    assert names(body(arabic).find(f".//{W}pPr")) == "keepNext bidi jc"
    assert [(words(each), names(each[0])) for each in body(arabic).iter(f"{W}r")] == [
        ("قارب ", "b bCs rtl lang"),
        ("Red Star", "b bCs lang"),
        (" جديد", "b bCs rtl lang"),
    ]
    english = rewritten(arabic, "docx", lambda text: "A", language="en", source_language="ar")
    assert not re.search(b"<w:(bidi|rtl)", unpack(english)["word/document.xml"])


def test_a_warning_names_its_paragraph(t5_small, script):
    script(lambda sentence: sentence.replace("17", "18"))
    result = t5_small.translate(docx("", run("We saw 17 boats.")), format="docx")
    assert result.warnings[0].place.part == "word/document.xml, paragraph 2"


def random_paragraph(generator, depth=0):
    items = []
    for _ in range(generator.randrange(1, 5)):
        text = generator.choice(["red boat ", "Stop. ", "it is ", "a &lt; b ", "sai", "ls "])
        choices = [run(text), run(text), run(text, BOLD), DELETION, TAB, field("PAGE", run("3"))]
        if depth < 2:
            inner = random_paragraph(generator, depth + 1)
            id = f'w:id="{generator.randrange(10**9)}"'
            choices += [
                link(inner),
                field("REF a", inner),
                f"<w:bookmarkStart {id}/>{inner}<w:bookmarkEnd {id}/>",
                f"<w:r><w:pict><w:txbxContent><w:p>{inner}</w:p></w:txbxContent></w:pict></w:r>",
            ]
        items.append(generator.choice(choices))
    return "".join(items)


def word_structure(paragraph):
    """All but text and runs. Asserts that fields and bookmarks end after they start."""
    marks = "".join(each.get(f"{W}fldCharType")[0] for each in paragraph.iter(f"{W}fldChar"))
    while "bse" in marks:
        marks = marks.replace("bse", "")
    assert not marks
    edges = [each for each in paragraph.iter() if "bookmark" in each.tag]
    first_edges = {each.get(f"{W}id"): each.tag for each in reversed(edges)}
    assert set(first_edges.values()) <= {f"{W}bookmarkStart"}
    of_text = {W + name for name in ("r", "rPr", "b", "t")}
    kept = (each for each in paragraph.iter() if each.tag not in of_text)
    return Counter((each.tag, str(each.attrib), each.text) for each in kept)


def test_hostile_text_never_changes_a_word_file(t5_small, script, monkeypatch):
    generator = random.Random(5)
    source = docx(*(random_paragraph(generator) for _ in range(150)))
    write_hostile_text(t5_small, script, monkeypatch)
    output = t5_small.translate(source, format="docx").data
    assert list(map(word_structure, body(output))) == list(map(word_structure, body(source)))
    assert sum("Hund" in words(paragraph) for paragraph in body(output)) > 110


# PowerPoint


def presentation():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text = "Boats\vand oars"
    paragraph = slide.placeholders[1].text_frame.paragraphs[0]
    for text in ("See the bo", "at ", "here"):
        paragraph.add_run().text = text
    paragraph.runs[2].hyperlink.address = "https://a.example/"
    slide.notes_slide.notes_text_frame.text = "Speak up"
    return saved(deck)


def test_slides_and_notes():
    source = presentation()
    assert passages(source, "pptx") == [
        "Boats<br/>and oars",
        "See the boat <hlinkClick>here</hlinkClick>",
        "Speak up",
    ]
    slide = pptx.Presentation(BytesIO(rewritten(source, "pptx"))).slides[0]
    assert slide.shapes.title.text == "BOATS\vAND OARS"
    runs = slide.placeholders[1].text_frame.paragraphs[0].runs
    assert [(each.text, each.hyperlink.address) for each in runs] == [
        ("SEE THE BOAT ", None),
        ("HERE", "https://a.example/"),
    ]
    assert slide.notes_slide.notes_text_frame.text == "SPEAK UP"


def test_slides_turn_to_the_right():
    parts = unpack(rewritten(presentation(), "pptx", language="he"))
    assert parts["ppt/slides/slide1.xml"].count(b'<a:pPr rtl="1"/>') == 2
    assert b'algn="l"' not in parts["ppt/presentation.xml"]


# Excel


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def sheet_of(data):
    return openpyxl.load_workbook(BytesIO(data), rich_text=True).active


@pytest.mark.parametrize("damage", [b"<", b"<y:fill/>", b"\xff"])
def test_a_workbook_with_damaged_styles_is_refused_before_it_is_translated(damage):
    parts = unpack(saved(workbook(["Boat"])))
    parts["xl/styles.xml"] = parts["xl/styles.xml"].replace(b"<fills", damage + b"<fills")
    with pytest.raises(InputError, match=r"xl/styles\.xml: line 1 is not"):
        read_document(pack(parts), "xlsx", "de")


def test_cells_comments_and_headers():
    book = workbook(
        ["Boat", 17, "=B1*2", CellRichText("A ", TextBlock(InlineFont(b=True), "sail"))]
    )
    book.active["A1"].comment = Comment("Remark", "Author")
    book.active.oddFooter.center.text = "Page &P of salt && sea"
    sheet = sheet_of(rewritten(saved(book), "xlsx", language="ar"))
    assert [str(cell.value) for cell in sheet[1]] == ["BOAT", "17", "=B1*2", "A SAIL"]
    assert (sheet["D1"].value[1].text, sheet["D1"].value[1].font.b) == ("SAIL", True)
    assert sheet["A1"].comment.text == "REMARK"
    assert sheet.oddFooter.center.text == "PAGE &P OF SALT && SEA"
    assert sheet.sheet_view.rightToLeft


@pytest.mark.parametrize(
    "cell", ['t="inlineStr"><is><t>A &amp; b</t></is>', 't="str"><v>A &amp; b</v>']
)
def test_cells_that_hold_their_own_text(cell):
    parts = unpack(saved(workbook([17])))
    name = "xl/worksheets/sheet1.xml"
    parts[name] = parts[name].replace(b't="n"><v>17</v>', cell.encode())
    assert sheet_of(rewritten(pack(parts), "xlsx"))["A1"].value == "A & B"


def test_text_that_formulas_depend_on_is_kept(t5_small, script):
    texts = ["Open", "Yes", "Late again", "Very urgent", "Boat"]
    formulas = ['=COUNTIF(1:1,"<>open")', '=COUNTIF(1:1,"late*")', '=SEARCH("urgent",D1)']
    book = workbook(texts, formulas)
    book.active.add_data_validation(DataValidation("list", formula1='"Yes,No"', sqref="B1"))
    script(lambda sentence: "Hund")
    result = t5_small.translate(saved(book), format="xlsx")
    assert next(sheet_of(result.data).values) == (*texts[:4], "Hund")
    kept = [each.place.part for each in result.warnings if "depends on" in each.message]
    assert kept == ["Sheet!A1", "Sheet!B1", "Sheet!C1", "Sheet!D1"]


def test_a_table_agrees_with_its_headings():
    book = workbook(["Cost", "Price", "Count"], [1, 2, 3], ["=SUM(Stock[Count])"])
    book.active.add_table(Table(displayName="Stock", ref="A1:C2"))
    sheet = sheet_of(rewritten(saved(book), "xlsx", lambda text: "Preis"))
    assert sheet.tables["Stock"].column_names == ["Preis", "Preis2", "Count"]
    assert [cell.value for cell in sheet[1]] == ["Preis", "Preis2", "Count"]


@pytest.mark.parametrize("translation", ["=1+1", " +A1", "@SUM(A1)", "-A1", "a" * 40_000], ids=len)
def test_a_cell_never_becomes_a_formula_or_too_long(translation):
    output = rewritten(saved(workbook(["Boat"])), "xlsx", lambda text: translation)
    assert sheet_of(output)["A1"].value == "Boat"


def test_a_mention_keeps_its_place_in_a_comment(data):
    parts = unpack((data / "documents/xlsx/docling-comments.xlsx").read_bytes())
    name = "xl/threadedComments/threadedComment1.xml"
    mention = '<text>Ask @Team now</text><mentions><mention startIndex="4" length="5"/></mentions>'
    parts[name] = re.sub(b"<text>.*?</text>", mention.encode(), parts[name], count=1)
    comment = tree(rewritten(pack(parts), "xlsx", lambda text: text * 2), name)[0]
    assert comment[0].text.index("@Team") == int(comment[1][0].get("startIndex")) == 8


def test_hostile_text_stays_text_in_cells(hostile_model):
    texts = [f"The boat {number} is red. It has _x0041_ sails" for number in range(100)]
    source = saved(workbook(*([text] for text in texts)))
    cells = sheet_of(hostile_model(1).translate(source, format="xlsx").data)["A"]
    assert {cell.data_type for cell in cells} == {"s"}
    assert not any(cell.value.lstrip().startswith(("=", "+", "-", "@")) for cell in cells)
    assert sum(cell.value not in texts for cell in cells) > 80


# OpenDocument

STYLES = (
    '<style:style style:name="T1"><style:text-properties style:rsid="1"/></style:style>'
    '<style:style style:name="T2"><style:text-properties fo:font-weight="bold" fo:language="en"'
    ' fo:country="US"/></style:style>'
)
NOTE = "<text:note><text:note-body><text:p>An oar</text:p></text:note-body></text:note>"


def span(style, content):
    return f'<text:span text:style-name="{style}">{content}</text:span>'


def test_spans_notes_and_spaces():
    paragraph = f"\n The bo{span('T1', 'at')}{NOTE} is\n  {span('T2', 'red')}. <text:s/>Yes."
    source = odt(paragraph, styles=STYLES)
    assert passages(source, "odt") == ["An oar", "The boat<note/> is <b>red</b>.  Yes."]
    root = tree(rewritten(source, "odt", language="pt-BR"), "content.xml")
    written = root.find(f".//{TEXT}p")
    assert "".join(written.itertext()) == "THE BOATAN OAR IS RED. YES."
    assert [each.text for each in written.iter(f"{TEXT}span")] == ["RED"]
    assert written.find(f"{TEXT}s").tail == "YES."
    assert list(root[0][1][0].attrib.values()) == ["bold", "pt", "BR"]


def test_hostile_text_never_changes_an_odt_file(t5_small, script, monkeypatch):
    generator = random.Random(7)
    plain = ["red boat ", "Stop. ", "a &lt; b ", NOTE, "<text:tab/>", "<text:date>May</text:date> "]

    def content(depth):
        choices = plain
        if depth:
            inner = content(depth - 1)
            choices = [*plain, span("T2", inner), f"<text:a>{inner}</text:a>"]
        return "".join(generator.choices(choices, k=generator.randrange(1, 4)))

    def structure(data):
        paragraphs = tree(data, "content.xml")[1][0]
        of_text = (f"{TEXT}span", f"{TEXT}s")
        return [Counter(e.tag for e in each.iter() if e.tag not in of_text) for each in paragraphs]

    source = odt(*(content(2) for _ in range(150)), styles=STYLES)
    write_hostile_text(t5_small, script, monkeypatch)
    output = t5_small.translate(source, format="odt").data
    assert structure(output) == structure(source)
    root = ElementTree.fromstring(unpack(output)["content.xml"])
    assert {date.text for date in root.iter(f"{TEXT}date")} == {"May"}
    assert sum("Hund" in "".join(each.itertext()) for each in root[1][0]) > 110


MONOSPACED = '<w:rFonts w:ascii="Consolas"/>'
CODE_STYLE = '<w:pPr><w:pStyle w:val="SourceCode"/></w:pPr>'


def texts(data):
    return ["".join(p.itertext()) for p in tree(data, "word/document.xml").iter(f"{W}p")]


def test_code_is_known_by_its_style_or_by_its_font_and_signs():
    letter = docx(
        run("Call ") + run("print", MONOSPACED) + run(" now."),
        run("Type ") + run("make all", '<w:rStyle w:val="VerbatimChar"/>'),
        CODE_STYLE + run("import sys"),
        run("Then:"),
        run("def double(n):", MONOSPACED),
        run("    return n + n", MONOSPACED),
        run("This memo is set in a typewriter face.", MONOSPACED),
        run("Closing words", MONOSPACED),
    )
    assert texts(rewritten(letter, "docx")) == [
        "CALL print NOW.",
        "TYPE make all",
        "import sys",
        "THEN:",
        "def double(n):",
        "    return n + n",
        "THIS MEMO IS SET IN A TYPEWRITER FACE.",
        "CLOSING WORDS",
    ]


@pytest.mark.parametrize(
    "line",
    [
        "Destroy(gameObject);",
        "Debug.Log(“Something is happening”);",
        "if(Input.GetKeyDown(KeyCode.A)) {",
        "} else {",
        "public void Update() {",
        "timer += Time.deltaTime;",
        "List<Ball> balls = new List();",
        "SELECT * FROM part ORDER BY price",
        "SELECT name, price FROM part",
        "INSERT INTO painter (name, city) VALUES('Wong', 'York')",
        "CREATE TABLE painter (",
        "DELETE FROM part WHERE price > 30",
    ],
)
def test_a_statement_is_code_in_any_font(line):
    assert texts(rewritten(docx(run("Type:"), run(escape(line))), "docx")) == ["TYPE:", line]


@pytest.mark.parametrize(
    "line",
    [
        "Author(s);",
        "Employees(full time);",
        "the tenant (or an agent);",
        "n = sample size;",
        "if (and only if) it rains;",
        "SELECT ONE FROM the list",
        "INSERT INTO slot two",
        "CREATE TABLE of contents",
        "FROM the editor",
    ],
)
def test_prose_that_resembles_a_statement_is_translated(line):
    assert texts(rewritten(docx(run("Type:"), run(line)), "docx")) == ["TYPE:", line.upper()]


def test_the_clauses_of_a_query_stay_with_it():
    query = ["SELECT part_number", "FROM part", "WHERE price > 30", "ORDER BY price"]
    letter = docx(*map(run, [*query, "It lists parts."]))
    assert texts(rewritten(letter, "docx")) == [*query, "IT LISTS PARTS."]


def test_a_heading_after_other_code_is_no_clause_of_a_query():
    letter = docx(run("Destroy(ball);"), run("WHERE to go next"))
    assert texts(rewritten(letter, "docx")) == ["Destroy(ball);", "WHERE TO GO NEXT"]


def test_a_typewritten_document_and_a_postal_code_are_no_code():
    letter = docx(
        run("Total = price", MONOSPACED),
        '<w:pPr><w:pStyle w:val="PostalCode"/></w:pPr>' + run("Town"),
    )
    assert texts(rewritten(letter, "docx")) == ["TOTAL = PRICE", "TOWN"]


def test_libreoffices_style_for_code_is_kept():
    notes = odt('Run <text:span text:style-name="Source_20_Text">make all</text:span> now')
    assert "".join(tree(rewritten(notes, "odt"), "content.xml").itertext()) == "RUN make all NOW"


def reviewed(translator, data, format):
    translator.translate_file(BytesIO(data), output := BytesIO(), format=format, review=True)
    return output.getvalue()


def test_review_highlights_a_word_file_and_leaves_the_authors_highlight(t5_small, script):
    script(lambda sentence: sentence.replace("boat", "Boot"))
    letter = python_docx.Document()
    letter.add_paragraph().add_run("The boat").underline = True
    letter.add_paragraph().add_run("A boat").font.highlight_color = WD_COLOR_INDEX.YELLOW
    letter.add_paragraph("17")
    result = python_docx.Document(BytesIO(reviewed(t5_small, saved(letter), "docx")))
    runs = [paragraph.runs[0] for paragraph in result.paragraphs]
    colours = [each.font.highlight_color for each in runs]
    assert colours == [WD_COLOR_INDEX.TURQUOISE, WD_COLOR_INDEX.YELLOW, None]
    assert [each.tag for each in runs[0].element.rPr] == [f"{W}highlight", f"{W}u"]


def test_review_highlights_slides_and_opendocument_text(t5_small, script):
    script(lambda sentence: sentence.replace("boat", "Boot"))
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "The boat"
    slide = tree(reviewed(t5_small, saved(deck), "pptx"), "ppt/slides/slide1.xml")
    assert slide.find(".//{*}r/{*}rPr/{*}highlight/{*}srgbClr").get("val") == "00FFFF"

    content = tree(reviewed(t5_small, odt("The boat"), "odt"), "content.xml")
    span, style = content.find(".//{*}span"), content.find(".//{*}style")
    assert span.text == "The Boot"
    assert span.get(f"{{{ODF}:text:1.0}}style-name") == style.get(f"{{{ODF}:style:1.0}}name")
    assert list(style[0].attrib.values()) == ["#00FFFF"]


def test_a_highlight_is_found_where_libreoffice_saves_it():
    style = (
        '<style:style style:name="P1"><style:text-properties fo:background-color="#00ffff"/>'
        "</style:style>"
    )
    parts = unpack(odt("Marked", "Plain", styles=style))
    content = parts["content.xml"].replace(b"<text:p>", b'<text:p text:style-name="P1">', 1)
    slots = read_document(pack(parts | {"content.xml": content}), "odt", "de").slots
    assert [slot.is_marked for slot in slots] == [True, False]


def marked_cells(data):
    """By sheet, the cells that openpyxl finds under a rule with a turquoise fill."""
    return {
        sheet.title: {
            f"{openpyxl.utils.get_column_letter(column)}{row}"
            for ruled in sheet.conditional_formatting
            if any(rule.dxf.fill.bgColor.rgb == "FF00FFFF" for rule in ruled.rules)
            for each in ruled.sqref.ranges
            for row, column in each.cells
        }
        for sheet in openpyxl.load_workbook(BytesIO(data))
    }


def test_review_fills_each_translated_cell_over_its_own_format(t5_small, script):
    script(lambda sentence: sentence.replace("boat", "Boot"))
    book = openpyxl.Workbook()
    sheet = book.active
    for row in [["The boat", 17], ["A boat", "=B1*2"], ["Open", '=COUNTIF(A:A,"Open")']]:
        sheet.append(row)
    sheet["AB9"] = "The boat"
    yellow = sheet["A1"].fill = PatternFill("solid", "FFFFFF00", "FFFFFF00")
    sheet.conditional_formatting.add("B1", CellIsRule(">", ["3"], fill=yellow))
    book.create_sheet("Numbers")["A1"] = 3
    result = reviewed(t5_small, saved(book), "xlsx")
    assert marked_cells(result) == {"Sheet": {"A1", "A2", "AB9"}, "Numbers": set()}
    cell = openpyxl.load_workbook(BytesIO(result)).active["A1"]
    assert (cell.value, cell.fill.fgColor.rgb) == ("The Boot", "FFFFFF00")
    marks = [slot.is_marked for slot in read_document(result, "xlsx", "de").slots]
    assert marks == [True, True, None, True]


@pytest.mark.parametrize("seed", range(3))
def test_the_marked_ranges_hold_the_cells_with_text_and_no_others(t5_small, script, seed):
    script(lambda sentence: sentence.replace("boat", "Boot"))
    chance = random.Random(seed)
    book = openpyxl.Workbook()
    cells = [book.active.cell(row, column) for row in range(1, 90) for column in range(1, 60)]
    for cell in cells:
        cell.value = chance.choice(["The boat", 17])
    expected = {cell.coordinate for cell in cells if cell.value != 17}
    assert marked_cells(reviewed(t5_small, saved(book), "xlsx")) == {"Sheet": expected}


def test_review_gives_a_class_to_the_blocks_of_a_book(t5_small, script):
    script(lambda sentence: sentence.replace("boat", "Boot"))
    page = (
        "<html><head><title>The boat</title></head><body><p title='a class=\"b\"'>The boat</p>"
        "<ul><li class='first'><p>17</p>A boat<br/>Two</li></ul><pre>boat</pre></body></html>"
    )
    result = reviewed(t5_small, epub("", **{"a/pé 1.xhtml": page}), "epub")
    root = tree(result, "a/pé 1.xhtml")
    classes = [(each.tag, each.get("class")) for each in root.iter() if each.get("class")]
    assert classes == [("p", "machine-translation"), ("li", "first machine-translation")]
    assert root.find("head/style").text.startswith(".machine-translation {")


def test_review_marks_every_cell_that_shows_a_shared_string(t5_small, script, data):
    script(lambda sentence: sentence)
    source = (data / "documents" / "xlsx" / "docling-comments.xlsx").read_bytes()
    texts = {
        sheet.title: {
            cell.coordinate for row in sheet.iter_rows() for cell in row if cell.data_type == "s"
        }
        for sheet in openpyxl.load_workbook(BytesIO(source))
    }
    result = reviewed(t5_small, source, "xlsx")
    assert marked_cells(result) == texts
    assert {slot.is_marked for slot in read_document(result, "xlsx", "de").slots} == {True, None}


def test_an_ordinals_raised_ending_is_read_with_its_number(t5_small, script):
    seen = script(lambda sentence: sentence.replace("the 21st century", "dem 21. Jahrhundert"))
    raised = '<w:vertAlign w:val="superscript"/>'
    letter = docx(run("From the 21") + run("st", raised) + run(" century") + run("2", raised))
    result = t5_small.translate(letter, format="docx").data
    assert seen[0] == "From the 21st century"
    runs = tree(result, "word/document.xml").iter(f"{W}r")
    found = [("".join(each.itertext()), each.find(".//{*}vertAlign") is not None) for each in runs]
    assert found == [("From dem 21. Jahrhundert", False), ("2", True)]
