"""Times what the compared rows leave out, to show where Dragoman is weakest.

Each case runs once, so repeat a figure that surprises. Options can be kept in a file, one per line,
and named as @FILE.
"""

import argparse

from speed import setting, sweep_chat, sweep_system, sweep_translation

SECTIONS = {
    section.__name__.replace("_", "-"): section
    for module in (sweep_chat, sweep_translation, sweep_system)
    for section in module.SECTIONS
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:24}{section.__doc__}" for name, section in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        fromfile_prefix_chars="@",
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="default: all, listed below")
    setting.add_options(parser)
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.sections) - SECTIONS.keys():
        parser.error(f"there is no section {min(unknown)}: choose from {', '.join(SECTIONS)}")

    for name in arguments.sections or SECTIONS:
        print(f"\n{name}: {SECTIONS[name].__doc__}")
        for case, figures in SECTIONS[name](setting.Setting.of(arguments)):
            print(f"  {case:34}{figures}", flush=True)


if __name__ == "__main__":
    main()
