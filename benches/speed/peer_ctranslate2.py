"""CTranslate2's side. It runs in a Python that has ctranslate2, sentencepiece and transformers."""

import shutil
import sys
from pathlib import Path

from speed.process import peak_memory, timed_translation


def translate(model, prefix, lines, singly, workers, threads, options):
    # Its converters import these where they exist, which would count towards its memory.
    sys.modules.update(torch=None, transformers=None)
    import ctranslate2
    from sentencepiece import SentencePieceProcessor

    source, target = (
        SentencePieceProcessor(f"{model}/{side}.spm") for side in ("source", "target")
    )
    translator = ctranslate2.Translator(
        model, compute_type="int8", inter_threads=workers, intra_threads=threads
    )

    def run(texts):
        pieces = source.encode([prefix + text for text in texts], out_type=str, num_threads=1)
        results = translator.translate_batch([[*each, "</s>"] for each in pieces], **options)
        return [(target.decode(each.hypotheses[0]), len(each.hypotheses[0])) for each in results]

    results, seconds = timed_translation(run, lines, singly)
    return {
        "seconds": seconds,
        "texts": [text for text, _ in results],
        "tokens": sum(count for _, count in results),
        "memory": peak_memory(),
        "version": ctranslate2.__version__,
    }


def convert(model, output):
    from ctranslate2.converters import TransformersConverter
    from transformers.utils import cached_file

    TransformersConverter(model).convert(output, quantization="int8")
    for name in ("source.spm", "target.spm"):
        own = Path(model, name)
        shutil.copyfile(
            own if own.exists() else cached_file(model, "spiece.model"), f"{output}/{name}"
        )


def randomize_marian(configuration, output):
    """Gives random weights to a folder of configuration and tokenizer files."""
    import torch
    from transformers import MarianConfig, MarianMTModel

    torch.manual_seed(0)
    MarianMTModel(MarianConfig.from_pretrained(configuration)).save_pretrained(output)
    for file in Path(configuration).iterdir():
        shutil.copyfile(file, Path(output, file.name))
