"""Finding what must come through translation unchanged."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import regex

from dragoman.text.markup import Role, Tag, TagSpan, partners, without_overlaps
from dragoman.text.warnings import WarningKind
from dragoman.text.words import UNSPACED


@dataclass(frozen=True, slots=True, eq=False)
class Protected(Tag):
    """Part of the text itself that is carried around the model. Formats escape it as text."""

    kind: WarningKind = WarningKind.PLACEHOLDER
    """The warning to give if the model loses it."""
    readable: bool = False
    """Whether the model may first be trusted to copy it, which gives better grammar."""
    ordered: bool = False
    """Whether it gets its value by position, as `%s` does."""


_URL_PART = rf"""[^\s<>"“”«»()\[\]`、。，！？）{UNSPACED}]"""
_MAIL_PART = rf"[^\W{UNSPACED}]"
_DATE_FIELD = r"(?:Y{4}|y{4}|YY|yy|M{1,4}|D{1,2}|d{1,4}|E{3,4}|HH?|hh?|mm?|ss?|SSS)(?![a-zA-SU-Z])"
_WILDCARD = r"\*(?:\.(?:\*|\w{1,20}+(?!\*))){1,3}"
_PATTERNS = {
    # A file dialog's filters, "Pictures (*.png);;All files (*)", and lists such as "One|Many".
    "separator": rf"""
        \((?:(?:{_WILDCARD}|\*)[\ ;,]{{0,2}}){{1,50}}+\)(?=;;|\||$) | ;;
      | (?<![|\\])\|(?![^()|\n]{{0,40}}\))
      | (?<!\\)(?:(?:\\r)?\\n)++(?![a-z])                    # a line end that is still escaped
    """,
    "icon": r"(?<![^\W_]):(?:[a-z][a-z_\d+-]{1,80}+|[+-]1):(?!\w)",  # :smile:, :material-check:
    "placeholder": r"""
        \$?\{\{\{?[^{}\n]{1,200}\}\}\}? | \{%[^{}\n]{1,200}%\} | \{\\[^{}\n]{1,200}\}  # templates
      | [$%\#]?\{\ ?[\w.$\[\]-]*+\ ?(?:[:!,|](?:[^{}\n]|\{\w*\}){0,100})?\}    # {name}, {0:>8}
      | %[A-Z_][A-Z_\d]{2,50}% | %% | %L?\d\d?(?![\w$]|\.[\w*])                # %PATH%, %1
      | (?<!\d)%(?:\d\d?\$|\([\w.]{1,50}\)|<\w{1,50}>)?[-+\#0']{0,3}(?:\d{1,3}|\*)?
        (?:\.(?:\d{1,3}|\*))?(?:(?:hh|ll|[hlLzjt])(?=[diufgx]))?[A-Za-z@]      # printf
      | \$\$(?=[^$\n]{0,500}[\\^=])[^$\n]{1,500}\$\$                              # TeX
      | \$t\([^()\n]{1,200}\) | (?a:(?<!\w)\$[A-Za-z_]\w*+\$?)                 # $t(key), $HOME
      | &\#?[A-Za-z\d]{1,30}; | ``[^`\n]{1,200}`` | `[^`\n]{1,200}`
      | \[\[\w{1,50}\]\] | \[\[\ [^\[\]\n]{1,100}\ \]\]                        # [[ name ]]
      | (?<![\w:]):[a-z][a-z_\d]{1,50}+(?![\w(])                               # :name
      | (?:\b[A-Za-z]{1,3}|(?<![\d.,])\d++(?:[.,]\d++)?)?[²³¹¼-¾⁰-₎⅐-⅞]++      # 10² would be 102
    """,
    "tag": r"""
        <(?P<closes>/)?(?P<name>[A-Za-z][\w:.-]{0,50}+|\d\d?)
        (?:\s++[\w:@.-]++\s*=(?:"[^"]{0,2000}"|'[^']{0,2000}'|[^<>"']){1,2000}+)?\s*(?P<void>/)?>
      | \[(?:(?P<closes>/)|(?=(?P<opened>\w{1,5}+)[^\n]{1,500}?\[/(?P=opened)\]))     # BBCode
        (?P<name>[bisu]|color|font|quote|size|url)(?:=[^\[\]\n]{1,500})?\]
    """,
    "address": rf"""
        (?<![A-Za-z\d])(?:[a-z][a-z\d+]{{1,15}}://|www\.|mailto:)
        (?:{_URL_PART}|\({_URL_PART}*+\)|\[{_URL_PART}*+\])+(?<![.,;:!?'’*])
      | (?<!{_MAIL_PART}|[.%+-])(?:{_MAIL_PART}|[.%+-])++@(?:{_MAIL_PART}|[.-])+\.[A-Za-z]{{2,}}
    """,
    "pattern": rf"""
        (?<![\w*]){_WILDCARD}(?:;{_WILDCARD}){{0,50}}
      | (?<!\w)(?=[^\n]{{0,6}}(?:YY|yy|MM|DD|dd|HH|hh|[Hh]:mm|mm\W(?:ss|yy)))          # YYYY-MM-DD
        {_DATE_FIELD}(?:(?:[-/.:T]|,?\ (?=YY|yy|MM|DD|HH|hh|d\b|dd\b)){_DATE_FIELD}){{1,7}}
        (?:(?<=mm|ss)\ a$)?(?!\w)
      | \bYYYY(?:MM(?:DD)?)?\b | \byyyy(?:MM(?:dd)?)?\b
    """,
    "name": r"""(?<!\p{Latin})(?a:
        (?<![\w./\\~-])(?:~|\.\.?|[A-Z]:)?(?:[/\\]\.?[\w-]++(?:\.[\w-]++)*+){2,}+[/\\]?  # paths
      | (?<![\w./-])[\w-]++(?:[./][\w-]++)*                                    # files and hosts
        \.[a-z][a-z\d]{1,3}\b(?!\()(?:/[\w/?=&%\#-]*+(?:\.\w+)?)?
      | (?<![\w.])\w++(?:\.\w++)*+\(\)                                         # calls
      | (?<![\w.])(?=[\w.]{0,80}?[a-z]\.[A-Z][a-z])                            # Debug.Log(
        (?=[\w.]++(?<!\.)\((?!e?s\)) | [a-z]*+[A-Z]\w*+\.(?:\w*[a-z][A-Z]|\w++\.[A-Z]))
        [A-Za-z_]\w++(?:\.[A-Za-z_]\w++)++
      | (?<![\w:])[A-Za-z_]\w*+(?:::[A-Za-z_]\w*+)++(?:\(\))? | (?<!\S)\.NET\b # std::vector
      | \b_*+[A-Za-z\d]++_++[A-Za-z\d]\w*+ | \b__[a-z]++__\b                   # snake_case
      | (?<![\w-])--[a-z][\w-]++ | (?<![\w&])\#[A-Za-z_]\w++                   # --flag, #topic
      | (?<![\w&])@[A-Za-z_]\w++(?:\.[A-Za-z_]\w++)*+                          # @handle
      | (?<![\w.])(?P<camel>(?:[a-z]++\.){0,5}[a-z]{2,}+[A-Z][a-z]\w*+)        # camelCase
        (?:\.[a-z]\w*+)*+(?:\((?!e?s\))[\w\ ,.=]{0,80}\))?
      | \b(?=(?:[A-Za-z]*+\d){4})(?=\w*[A-Za-z]\d|\d++[A-Z]{2})[A-Za-z\d]{6,}+ # NL0033300071
    )(?![\p{Latin}\d])""",
    "control": r"\x1b\[[\d;]{0,30}[A-Za-z] | [\0-\x08\x0e-\x1b\x7f]",  # Tokenizers delete these.
    "emoji": r"""
        (?:(?![©®])(?=[\p{Extended_Pictographic}\p{Regional_Indicator}]|[\d\#*]\ufe0f?\u20e3)\X)++
    """,
}
_PROTECTED = regex.compile(
    "|".join(f"(?P<is_{kind}>{pattern})" for kind, pattern in _PATTERNS.items()), regex.VERBOSE
)
# With a doubled field, which "mm/s" and "h m" lack.
_DATE_PATTERN = re.compile(
    rf"(?=.*([dDEhHMyY])\1){_DATE_FIELD}(?:(?:[-/:T ]|[.,] ?){_DATE_FIELD})*(?: [aA]| tt)?"
)
_DATE_PATTERN_LENGTHS = range(3, 60)
_EMPHASIS_SIGN = re.compile(r"[*_]|~~")
_EMPHASIS = regex.compile(
    r"""(?<![*_~])(?:
        (?P<opens>(?<!\w)(?&signs)(?=\w) | (?<!\S)(?&signs)(?=\S))
      | (?<=\S)(?P<signs>(?:[*_]|~~){1,4}+(?![*_~]))(?!\w)
    )""",
    regex.VERBOSE,
)
# Every match above holds one of these, but for a few date patterns such as "ddd d". Most sentences
# hold none, and this search is far quicker.
_CLUE = re.compile(
    r"[\0-\x08\x0e-\x1b\x7f{%$<@&*_~/\\`#|\[:;(.A-Zy\d²³¹¼-¾‼⁉⁰-⯿〰〽㊗㊙\U0001f000-\U0001faff-]"
    r"(?:(?<![:;(.A-Zy\d-])|(?<=;);|(?<=YY|MM|DD|HH|yy)|(?<=:)[:+-]|(?<=dd-)m"
    r"|(?<=[a-z][a-z.][A-Z])|(?<=\.N)ET|(?<=www\.)"
    r"|(?<=[:.])[a-z]|(?<=\()\)|(?<=--)[a-z]|(?<=\d)[A-Z]|(?<=[A-Za-z]\d))"
)
_LONGEST_LEAD = 7  # A match has no space earlier than this before its first clue: "d MMM".
_POSITIONAL = re.compile(r"%(?![(<{%]|L?\d+$|\d+\$|\w+%)|\{[:!}]")
_NUMERIC = re.compile(
    r"%.*[diuf]|\W+(?:n|count|num\w*|total)\W+|\{.*(?::[\d.,]*[df]|, ?number.*)\}"
)
# These put a prefix before a word's capital, as in "ngoLwesihlanu" and "i bhFrainc".
_WITH_INNER_CAPITALS = ("ga", "gd", "nd", "nr", "sn", "ss", "xh", "zu")
USUAL_COUNT = 25
_EMPTY_ELEMENTS = {"br": Role.BREAK, "hr": Role.BREAK, "img": Role.POINT, "wbr": Role.POINT}


def find(text: str, language: str | None = None) -> list[TagSpan]:
    """Placeholders, tags, emphasis, addresses, names from code, control codes and emoji."""
    if not _CLUE.search(text):
        return []
    tag_spans = []
    for match in _matches(text):
        found = match[0]
        if match["camel"] and language in _WITH_INNER_CAPITALS:
            continue
        if match["is_tag"]:
            name = match["name"].lower()
            role = Role.CLOSE if match["closes"] else Role.WORD if match["void"] else Role.OPEN
            tag = Protected(_EMPTY_ELEMENTS.get(name, role), found, f"text:{name}")
        elif match["is_separator"]:
            tag = Protected(Role.BREAK, found)
        elif match["is_icon"]:
            tag = Protected(
                Role.WORD if _is_in_prose(text, match.span()) else Role.POINT, found, "icon"
            )
        elif match["is_emoji"] or match["is_control"]:
            tag = Protected(Role.POINT, found, "control" if match["is_control"] else "")
        else:
            ordered = _POSITIONAL.match(found) is not None
            sample = USUAL_COUNT if _NUMERIC.fullmatch(found) else None
            readable = match["is_name"] is not None
            tag = Protected(Role.WORD, found, sample=sample, readable=readable, ordered=ordered)
        tag_spans.append(TagSpan(*match.span(), tag))
    return _with_emphasis(text, tag_spans) if _EMPHASIS_SIGN.search(text) else tag_spans


def is_date_pattern(text: str) -> bool:
    """Whether a whole text is a program's format for a date or a time, such as "ddd d"."""
    return len(text) in _DATE_PATTERN_LENGTHS and _DATE_PATTERN.fullmatch(text) is not None


def _matches(text: str) -> Iterator[regex.Match[str]]:
    """`_PROTECTED.finditer`, which is slow, tried only where a clue is near."""
    position = 0
    for clue in _CLUE.finditer(text):
        reach = max(clue.start() - _LONGEST_LEAD, 0)
        position = max(position, text.rfind(" ", position, reach))
        while position < clue.end():
            if match := _PROTECTED.match(text, position):
                yield match
                position = match.end()
            else:
                position += 1


def _is_in_prose(text: str, span: tuple[int, int]) -> bool:
    """Whether an icon has a part in its sentence, and is no ornament before or after it."""
    before = text[max(span[0] - 2, 0) : span[0]].strip()
    after = text[span[1] : span[1] + 2].strip()
    return after[:1].islower() or (before[-1:].isalpha() and after != "")


def _with_emphasis(text: str, tag_spans: list[TagSpan]) -> list[TagSpan]:
    """Adds a tag for each sign of `*this*` or `__that__`. A sign with no partner stays text."""
    signs = [
        TagSpan(
            *sign.span(), Protected(Role.OPEN if run["opens"] else Role.CLOSE, sign[0], sign[0])
        )
        for run in _EMPHASIS.finditer(text)
        for sign in _EMPHASIS_SIGN.finditer(text, *run.span())
    ]
    together = without_overlaps([*tag_spans, *signs], len(text))
    unpaired = {sign.tag for sign in signs} - partners(together).keys()
    return [tag_span for tag_span in together if tag_span.tag not in unpaired]
