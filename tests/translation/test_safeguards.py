"""The safeguards hold for every family, even when its weights are random."""

import pytest
from translation import tiny

KEPT = ["{user}", "%d", "<b>", "</b>", "🎉", "https://example.org/a", "<ID1>", "\n"]
TEXT = "Hello {user}, the <b>train</b> has %d seats 🎉\nSee https://example.org/a or <ID1>.\n"


@pytest.mark.parametrize("name", tiny.NAMES)
def test_protected_text_survives(exact, name):
    text = exact(name).translate(TEXT, beam_size=1).text
    assert [text.count(each) for each in KEPT] == [TEXT.count(each) for each in KEPT]
    assert "".join(exact(name).stream(TEXT, beam_size=1)) == text
