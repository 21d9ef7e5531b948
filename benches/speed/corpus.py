"""The test sentences, and chrF against them."""


def lines(path, count):
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")[:count]


def spliced(sentences, count):
    """Any number of sentences, each the halves of two others. A repeated one would cost nothing."""
    words = [sentence.split() for sentence in sentences]
    pairs = (divmod(index, len(words)) for index in range(count))
    halves = ((words[index], words[(index + shift) % len(words)]) for shift, index in pairs)
    return [" ".join(left[: len(left) // 2] + right[len(right) // 2 :]) for left, right in halves]


def chrf(translations, reference_file):
    from sacrebleu import corpus_chrf

    references = lines(reference_file, len(translations))
    return corpus_chrf(list(map(str, translations)), [references]).score
