"""What the test and the script that writes its expected values share."""

import hashlib
import re

TAGS = ["eng_Latn", "hin_Deva", "tam_Taml", "urd_Arab"]


def lines(data, tag):
    return (data / "mt" / f"{tag[:3]}.txt").read_text("utf-8").split("\n")[:1000]


def digest(prepared, restored):
    """Leaves out the placeholders' numbers, which the toolkit takes from an unordered set."""
    text = re.sub(r"ID\d+", "ID", prepared) + "\n" + restored
    return hashlib.sha256(text.encode()).hexdigest()[:6]
