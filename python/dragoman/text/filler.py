"""Recognising "Lorem ipsum", which means nothing, and stands as it is in every language."""

import re

_WORDS = frozenset(
    """
    a ac accumsan ad adipiscing adipisicing aenean aliqua aliquam aliquet aliquip amet anim ante
    arcu at auctor augue aute bibendum blandit cillum commodo condimentum congue consectetur
    consequat convallis cras culpa cupidatat curabitur cursus dapibus deserunt diam dictum dignissim
    do dolor dolore donec dui duis ea efficitur egestas eget eiusmod eleifend elementum elit enim
    erat eros esse est et etiam eu euismod ex excepteur exercitation facilisi facilisis faucibus
    felis fermentum feugiat finibus fringilla fugiat fusce gravida hendrerit iaculis id imperdiet in
    incididunt integer interdum ipsum irure justo labore laboris laborum lacinia lacus laoreet
    lectus leo libero ligula lobortis lorem luctus maecenas magna malesuada massa mattis mauris
    maximus metus mi minim molestie mollis mollit morbi nam nec neque nibh nisi nisl non nostrud
    nulla nullam nunc occaecat odio officia orci ornare pariatur pellentesque pharetra phasellus
    placerat porta porttitor posuere praesent pretium proident proin pulvinar purus quam qui quis
    quisque reprehenderit rhoncus risus rutrum sagittis sapien scelerisque sed sem semper sint sit
    sodales sollicitudin sunt suscipit suspendisse tellus tempor tempus tincidunt tortor tristique
    turpis ullamco ullamcorper ultrices ultricies urna ut varius vehicula vel velit venenatis veniam
    vestibulum vitae vivamus viverra voluptate volutpat vulputate
    """.split()  # noqa: SIM905
)
_WORD = re.compile(r"\w+")
_FEWEST_WORDS = 4  # Fewer may be Italian or Spanish by chance.
_LEAST_KNOWN_SHARE = 0.9


def is_filler(text: str) -> bool:
    """Whether a sentence is placeholder Latin."""
    first = _WORD.search(text)
    if not first or first[0].lower() not in _WORDS:
        return False
    words = _WORD.findall(text.lower())
    if words[:2] == ["lorem", "ipsum"] and len(words) <= 3:
        return _WORDS.issuperset(words)
    known = sum(word in _WORDS for word in words)
    return len(words) >= _FEWEST_WORDS and known / len(words) >= _LEAST_KNOWN_SHARE
