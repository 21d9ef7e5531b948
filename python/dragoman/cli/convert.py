"""`dragoman convert`"""

import argparse

from dragoman.translation.conversion import BLOCK_TYPES, convert


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a Hugging Face id, a folder or a file")
    parser.add_argument("output", metavar="OUT.gguf")
    parser.add_argument(
        "--type", type=str.upper, choices=BLOCK_TYPES, default="Q8_0", help="default: Q8_0"
    )


def run(arguments: argparse.Namespace) -> int:
    output = convert(arguments.model, arguments.output, arguments.type)
    print(f"{output}: {output.stat().st_size / 1e6:.1f} MB")
    return 0
