"""Signs that a chat model did something else than translate: it chatted, refused or answered."""

from __future__ import annotations

import re

from dragoman.text.punctuation import Ending, split_ending
from dragoman.text.sentences import split_sentences
from dragoman.text.warnings import WarningKind
from dragoman.text.words import spelt_length
from dragoman.translation.detection import other_language
from dragoman.translation.safeguards import checks
from dragoman.translation.safeguards.review import Review
from dragoman.translation.safeguards.writing import Languages

_QUOTES = '"“”„«»「」'
_ENCLOSED = re.compile(rf"[{_QUOTES}]\s*([^{_QUOTES}]+?)\s*[{_QUOTES}]")
_COLON = re.compile("[:：]")

# Models talk about their work in English, or in the language that they write.
_TRANSLATING = (
    "translat|tradu[cçiztj]|übersetz|vertal|översätt|oversæt|oversett|tłumacz|překlad|přelož|çevir"
    "|перев[ео][дс]|переклад|terjemah|ترجم|अनुवाद|翻译|翻譯|译文|翻訳|번역"
)
_ABOUT_TRANSLATING = re.compile(_TRANSLATING, re.IGNORECASE)
_PREAMBLE = re.compile(rf"[^:：]{{0,60}}(?:{_TRANSLATING})[^:：]{{0,60}}[:：]", re.IGNORECASE)
_NOTE = re.compile(
    r"(?:[.!?。]\s*[(（*]*|[(（])(?:note|nota|remarque|hinweis|anmerkung|примечание|注)\**\s?[:：]",
    re.IGNORECASE,
)
_ENGLISH_CHAT = re.compile(
    r"^(?:Sure|Certainly|Of course|Here(?: is|'s))\b|\b(?:Let me know if|I hope this helps)\b"
)
_APOLOGY = re.compile(
    r"sorry|apolog|cannot|can['’]t|unable|désolé|ne peux pas|lo siento|no puedo|desculpe"
    r"|não posso|mi dispiace|non posso|tut mir leid|kann (?:ich )?.{0,40}nicht|извините|не могу"
    r"|抱歉|无法|申し訳|できません|죄송",
    re.IGNORECASE,
)
_ENGLISH_REFUSAL = re.compile(
    r"\bI(?: can(?:no|['’])t| won['’]t| will not|(?: a|['’])m (?:unable|not able) to) "
    r"(?:help|assist|comply|fulfil|provide|do that)|\bas an AI\b",
    re.IGNORECASE,
)
_SELF_DESCRIPTION = re.compile(
    r"\bas an AI\b|(?:(?:assist|help|comply) with|fulfill?) (?:that|this) request",
    re.IGNORECASE,
)
_WITHOUT_QUESTION_MARKS = ("hy", "ja", "km", "lo", "my", "th")  # At least at the end.

_SHORTEST_MEASURED = 16  # Letters. A shorter text's translation may have any length.
_LEAST_SHARE = 0.42
_LEAST_SHARE_WITH_FEWER_SENTENCES = 1.1  # Sentences may be joined, but may also be left out.
_MOST_SHARE_WITH_MORE_SENTENCES = 1.7
# Of the same news in each language, by `spelt_length`: lines 201 to 1,000 of NTREX-128.
_RELATIVE_LENGTHS = {
    "ar": 0.92,
    "de": 1.19,
    "en": 1.0,
    "es": 1.16,
    "fr": 1.17,
    "hi": 1.08,
    "ja": 0.95,
    "pt": 1.12,
    "ro": 1.16,
    "ta": 1.15,
    "ur": 1.0,
    "zh": 0.89,
}
_LEAST_SHARE_OF_THE_USUAL = 0.7  # About one in a hundred of people's translations is shorter.
_SHORTEST_WITH_A_CLAUSE_TO_LOSE = 50  # Letters.


def unwrapped(source: str, output: str, target_name: str) -> str:
    """The output without a label such as "French:", or quotation marks, that the source lacks."""
    if not _COLON.search(source):
        output = re.sub(rf"^{re.escape(target_name)}\s?[:：]\s*", "", output)
    enclosed = _ENCLOSED.fullmatch(output)
    is_quotation = source[0] in _QUOTES or source[-1] in _QUOTES
    return enclosed[1] if enclosed and not is_quotation else output


def unquoted(source: str, output: str) -> str:
    """The output of a model that was given the source in quotation marks, and the first mark."""
    output = output.removeprefix('"').lstrip()
    for ending in ('"', '".'):
        is_own = source[-1] in _QUOTES and output.count('"') % 2 == source.count('"') % 2
        if output.endswith(ending) and not is_own:
            return output.removesuffix(ending).rstrip() + ending[1:]
    return output


def may_be_chat(source: str, start: str, languages: Languages) -> bool:
    """Whether the start of an output is too doubtful to be sent before its end is known."""
    is_wrapped = start[0] in _QUOTES and source[0] not in _QUOTES
    is_suspect = any(each.search(start) for each in (_COLON, _APOLOGY, _ABOUT_TRANSLATING))
    return is_wrapped or is_suspect or bool(_commentary(source, start, languages))


def gained_sentences(source: str, output: str, languages: Languages) -> int:
    """How many more sentences the output has than its source. Negative if it has fewer."""
    written = len(split_sentences(output, languages.target))
    said = len(split_sentences(source, languages.source))
    if written <= said:
        return written - said
    # A copied "Dr." or "St." ends a sentence by the rules of a language that lacks it.
    return max(written - max(said, len(split_sentences(source, languages.target))), 0)


def check(review: Review, source: str, output: str, languages: Languages, is_whole: bool) -> None:
    """Adds to a review. `output` still has its line ends, and neither text has its stand-ins."""
    if _refuses(source, output, languages):
        review.reject(WarningKind.COMMENTARY, "The model refused to translate")
    elif what := _commentary(source, output, languages):
        review.warn(WarningKind.COMMENTARY, f"The model wrote {what} beside the translation.")
    elif is_whole and _answers(source, output, languages):
        message = "The source is a question, and the model seems to have answered it."
        review.warn(WarningKind.COMMENTARY, message)
    elif is_whole:
        _check_length(review, source, output, languages)
    if not languages.target or review.has(WarningKind.UNTRANSLATED):
        return
    if found := other_language(_without_names(source, output), languages.target):
        message = f"The translation seems to be in {found!r}, not {languages.target!r}."
        review.warn(WarningKind.LANGUAGE, message)


def _refuses(source: str, output: str, languages: Languages) -> bool:
    # "I cannot help" may well be the translation into English.
    english = _SELF_DESCRIPTION if languages.target == "en" else _ENGLISH_REFUSAL
    if english.search(output) and not english.search(source):
        return not (languages.target == "en" and _APOLOGY.search(source))
    is_about_task = _ABOUT_TRANSLATING.search(output) and not _ABOUT_TRANSLATING.search(source)
    return bool(is_about_task and _APOLOGY.search(output) and not _APOLOGY.search(source))


def _commentary(source: str, output: str, languages: Languages) -> str | None:
    has_more_colons = len(_COLON.findall(output)) > len(_COLON.findall(source))
    if has_more_colons and _PREAMBLE.match(output) and not _ABOUT_TRANSLATING.search(source):
        return "a preamble"
    if has_more_colons and _NOTE.search(output):
        return "a note"
    chat = _ENGLISH_CHAT.search(output)
    if chat and chat[0] not in source and languages.target != "en":
        return "words of its own"
    if "\n" in output and gained_sentences(source, output, languages) > 0:
        return "further lines"
    said = source.strip(" .!?")
    is_cited = said in _ENCLOSED.findall(output) or (checks.is_prose(source) and said in output)
    if is_cited and len(output) > 1.5 * len(source) + 4:
        return "the source"
    return None


def _answers(source: str, output: str, languages: Languages) -> bool:
    if split_ending(source, languages.source)[1] is not Ending.QUESTION:
        return False
    if split_ending(output.rstrip(_QUOTES + " \u00a0"), languages.target)[1] is Ending.QUESTION:
        return False
    if gained_sentences(source, output, languages) > 0:
        return True
    has_mark = any(mark in output for mark in Ending.QUESTION.value)
    return not has_mark and languages.target not in _WITHOUT_QUESTION_MARKS


def _check_length(review: Review, source: str, output: str, languages: Languages) -> None:
    """Tokens say little here: a chat model's vocabulary favours some languages tenfold."""
    if (length := spelt_length(source)) < _SHORTEST_MEASURED:
        return
    share = spelt_length(output) / length
    if _LEAST_SHARE_WITH_FEWER_SENTENCES <= share <= _MOST_SHARE_WITH_MORE_SENTENCES:
        return
    gained = gained_sentences(source, output, languages)
    is_reported = review.has(WarningKind.OVERLONG)
    if share < _least_share(length, languages):
        review.warn(WarningKind.INCOMPLETE, "The translation is too short to be whole.")
    elif share < _LEAST_SHARE_WITH_FEWER_SENTENCES and gained < 0:
        review.warn(WarningKind.INCOMPLETE, "The translation has fewer sentences than its source.")
    elif share > _MOST_SHARE_WITH_MORE_SENTENCES and gained > 0 and not is_reported:
        review.warn(WarningKind.OVERLONG, "The translation has sentences that its source lacks.")


def _least_share(length: int, languages: Languages) -> float:
    """Of a source's length. Where the usual share is known, even a lost clause shows."""
    source = _RELATIVE_LENGTHS.get(languages.source or "")
    target = _RELATIVE_LENGTHS.get(languages.target or "")
    if source and target and length >= _SHORTEST_WITH_A_CLAUSE_TO_LOSE:
        return _LEAST_SHARE_OF_THE_USUAL * target / source
    return _LEAST_SHARE


def _without_names(source: str, output: str) -> str:
    """Names and titles are rightly copied, and would mislead the identifier."""
    copied = {word for word in re.findall(r"\w+", source) if not word.islower()}
    return re.sub(r"\w+", lambda word: "" if word[0] in copied else word[0], output)
