"""Writes tests/indic/digests.json: what IndicTransToolkit makes of each line of the test corpus.

pip install IndicTransToolkit==1.1.1
python tests/references/indic.py DATA_FOLDER
"""

import importlib.util
import json
import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]
sys.path[0] = str(TESTS)

from indic.corpus import TAGS, digest, lines  # noqa: E402

# The package's own __init__ needs an old transformers, which its processor does not.
package = importlib.util.find_spec("IndicTransToolkit")
sys.modules[package.name] = importlib.util.module_from_spec(package)
processor = importlib.import_module("IndicTransToolkit.processor").IndicProcessor()

digests = {}
for tag in TAGS:
    prepared = processor.preprocess_batch(lines(Path(sys.argv[1]), tag), tag, is_target=True)
    restored = processor.postprocess_batch(prepared, tag)
    digests[tag] = " ".join(map(digest, prepared, restored))
(TESTS / "indic" / "digests.json").write_text(json.dumps(digests, indent=1) + "\n")
