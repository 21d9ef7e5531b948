"""Times Dragoman against CTranslate2, Bergamot, llama.cpp and ik_llama.cpp, on Linux.

The sides take turns, each in a process of its own. The first round tries each peer's plausible
settings and later rounds keep its fastest. A rate is the best of its rounds, and a share of the
memory limit their median. Memory is the peak of the process; against a C program, ours is the
growth after `import dragoman`. A peer that is not given is left out. Options can be kept in a file,
one per line, and named as @FILE.
"""

import argparse
import json
import os
import statistics
import sys
from pathlib import Path
from string import ascii_lowercase

from dragoman import system_info
from speed import chart, report, setting
from speed.process import call
from speed.rows import ROWS
from speed.targets import TARGETS

ISA_VARIABLES = (
    *("DRAGOMAN_ISA", "CT2_FORCE_CPU_ISA", "INTGEMM_CPUID"),
    *("MKL_ENABLE_INSTRUCTIONS", "ONEDNN_MAX_CPU_ISA"),
)


def hold_to_avx2(ggml_folder):
    """Affects the processes that start from now on. ONNX Runtime has no such setting."""
    os.environ.update(dict.fromkeys(ISA_VARIABLES, "AVX2"))
    os.environ["LD_LIBRARY_PATH"] = str(ggml_folder)


def with_memory_limit(measured, given):
    if "bytes" not in measured:
        return measured
    return measured | {"memory_limit": call("limits.memory_rate", threads=given.threads) / 1e9}


def measure(row, given, arguments):
    peers = {} if arguments.ours_only else row.peers(given)
    variants = row.variants(given)
    sides = {"Dragoman": {"": lambda: with_memory_limit(row.ours(given), given)}} | peers
    sides |= {name: {"": run} for name, run in variants.items()}
    best, rates = {}, {name: [] for name in sides}
    memory_shares = []
    for _ in range(arguments.rounds):
        for name, settings in sides.items():
            labels = [best[name]["setting"]] if name in best else list(settings)
            for label in labels[: 1 if arguments.first_setting else None]:
                measured = settings[label]() | {"setting": label}
                rates[name].append([label, measured["rate"]])
                print(f"  {row.number} {name} {label}: {measured['rate']:.1f}", file=sys.stderr)
                if "memory_limit" in measured:
                    memory_shares.append(measured["bytes"] / 1e9 / measured["memory_limit"])
                if name not in best or measured["rate"] > best[name]["rate"]:
                    best[name] = measured

    ours = best["Dragoman"]
    shares = {"bytes": statistics.median(memory_shares)} if memory_shares else {}
    if arguments.multiply_limit and "multiplies" in ours:
        shares["multiplies"] = ours["multiplies"] / 1e9 / arguments.multiply_limit
    return {
        "row": row.number,
        "title": row.title,
        "unit": row.unit,
        "target": TARGETS[row.number][system_info()["instruction_set"] != "avx512"],
        "ours": ours,
        "variants": {name: best[name] for name in variants},
        "peers": {
            name: best[name] | {"ratio": ours["rate"] / best[name]["rate"]} for name in peers
        },
        "shares": shares,
        "memory_shares": memory_shares,
        "quality": row.quality(given) if arguments.quality else {},
        "rates": rates,
    }


def parse():
    parser = argparse.ArgumentParser(description=__doc__, fromfile_prefix_chars="@")
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="1 to 22, or a part such as 9b (default: all)")
    setting.add_options(parser)
    add("--rounds", type=int, default=3, metavar="N", help="default: 3")
    add("--avx2", type=Path, metavar="FOLDER", help="hold all to AVX2, with this libggml-cpu")
    add("--ours-only", action="store_true", help="leave the peers out")
    add("--first-setting", action="store_true", help="run each peer at its likeliest setting only")
    add("--quality", action="store_true", help="add chrF in float32, and perplexity")
    add("--multiply-limit", type=float, metavar="GMAC/s", help="what this machine can multiply")
    add("--json", type=Path, metavar="FILE", help="keep results here, replacing the rows that ran")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the ratios, those of --json included")
    add("--show", action="store_true", help="run nothing: print and draw the results of --json")
    arguments = parser.parse_intermixed_args()

    names = {row.number: {row.number, row.number.rstrip(ascii_lowercase)} for row in ROWS}
    if unknown := set(arguments.rows).difference(*names.values()):
        parser.error(f"there is no row {min(unknown)}: choose from {', '.join(names)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if arguments.show and not arguments.json:
        parser.error("--show needs --json")
    wanted = set(arguments.rows or names)
    return arguments, [row for row in ROWS if names[row.number] & wanted]


def main():
    arguments, rows = parse()
    if arguments.avx2:
        hold_to_avx2(arguments.avx2)
    given, store = setting.Setting.of(arguments), arguments.json
    results = json.loads(store.read_text()) if store and store.exists() else {}
    if not arguments.show:
        shortened = "" if given.scale == 1 else f", on {given.scale:.0%} of the work"
        print(f"The best of {arguments.rounds} rounds with {given.threads} threads{shortened}.\n")
    print(report.HEADER, flush=True)
    for row in rows:
        if not arguments.show:
            results[row.number] = measure(row, given, arguments)
            if store:
                store.write_text(json.dumps(results, indent=1) + "\n")
        if row.number in results:
            print(report.line(results[row.number]), flush=True)
    if arguments.chart:
        chart.draw([results[row.number] for row in ROWS if row.number in results], arguments.chart)


if __name__ == "__main__":
    main()
