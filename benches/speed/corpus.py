"""The test sentences, and chrF against them."""


def lines(path, count):
    """The first lines of a file, which starts again if it has too few."""
    found = path.read_text(encoding="utf-8").removesuffix("\n").split("\n")
    return [found[index % len(found)] for index in range(count)]


def chrf(translations, reference_file):
    from sacrebleu import corpus_chrf

    references = lines(reference_file, len(translations))
    return corpus_chrf(list(map(str, translations)), [references]).score
