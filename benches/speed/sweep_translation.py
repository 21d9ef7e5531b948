"""Sections of the wide sweep for translation, on the lines that the compared rows leave out."""

from dragoman import Translator

from speed import corpus
from speed.process import timed, timed_translation
from speed.report import rate
from speed.rows import FIXED_OUTPUT


def translation_precisions(setting):
    """Each family at each precision, greedy."""
    for name in ("t5", "opus", "bergamot"):
        for precision in ("float32", "int8", "int4"):
            with load(setting, name, precision=precision) as translator:
                yield f"{name}, {precision}", _both_rates(setting, name, translator)


def translation_threads(setting):
    """Each number of threads, greedy."""
    for name in ("t5", "bergamot"):
        for threads in sorted({1, 2, setting.threads}):
            with load(setting, name, threads=threads) as translator:
                yield f"{name}, threads={threads}", _both_rates(setting, name, translator)


def _both_rates(setting, name, translator):
    options = FIXED_OUTPUT if name == "opus" else {}
    batch = sentence_rate(translator, sentences(setting, 100), **options)
    single = sentence_rate(translator, sentences(setting, 10), singly=True, **options)
    return f"batch {rate(batch)} sentences/s; single calls {rate(single)}"


def batches(setting):
    """Calls of 1 to 10,000 sentences, greedy."""
    for name, sizes in (("t5", (1, 4, 16, 64, 256)), ("bergamot", (1, 10, 100, 1000, 10_000))):
        with load(setting, name) as translator:
            translator.translate("Ready.")
            for size in sizes:
                lines = sentences(setting, max(size, 32))
                calls = [lines[start : start + size] for start in range(0, len(lines), size)]
                seconds = sum(timed(translator.translate, call, beam_size=1)[1] for call in calls)
                yield (
                    f"{name}, {len(calls[0]):,} a call",
                    f"{rate(len(lines) / seconds)} sentences/s",
                )


def translation_streaming(setting):
    """Single sentences: without the safeguards, whole, and streamed."""
    for name in ("t5", "bergamot"):
        with load(setting, name) as translator:
            lines = sentences(setting, 40)
            yield f"{name}, raw", f"{1e3 / sentence_rate(translator, lines, True, raw=True):.2f} ms"
            yield f"{name}, whole", f"{1e3 / sentence_rate(translator, lines, True):.2f} ms"
            _, seconds = timed(list, (list(translator.stream(line, beam_size=1)) for line in lines))
            yield f"{name}, streamed", f"{1e3 * seconds / len(lines):.2f} ms"


def load(setting, name, **options):
    found = setting.translation_model(name)
    return Translator(found["model"], *found["pair"], **{"threads": setting.threads} | options)


def sentences(setting, count):
    unused = corpus.lines(setting.data / "mt/eng.txt", 1000)[500:]
    return corpus.spliced(unused, setting.scaled(count))


def sentence_rate(translator, lines, singly=False, **options):
    _, seconds = timed_translation(
        lambda texts: translator.translate(texts, beam_size=1, **options), lines, singly
    )
    return len(lines) / seconds


SECTIONS = [translation_precisions, translation_threads, batches, translation_streaming]
