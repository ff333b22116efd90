"""Lists the translation units that clang-tidy must read to see each of the given source files.

    lint_units.py BUILD_FOLDER SOURCE...

Most sources are part of a unity batch, which clang-tidy reads in a fraction of the time that its
files would take one by one. The largest units come first, so that parallel runs end together.
"""

import json
import re
import sys
from pathlib import Path


def sources_in(unit: Path) -> set[Path]:
    if unit.parent.name != "Unity":
        return {unit}
    return set(map(Path, re.findall(r'#include "(.*)"', unit.read_text())))


def main() -> None:
    folder, *sources = (Path(word).absolute() for word in sys.argv[1:])
    commands = json.loads((folder / "compile_commands.json").read_text())
    units = {Path(command["file"]) for command in commands}
    wanted = {unit: sources_in(unit) & set(sources) for unit in units}
    if missing := set(sources).difference(*wanted.values()):
        sys.exit(f"no target of {folder} compiles {', '.join(sorted(map(str, missing)))}")
    for unit in sorted(units, key=lambda u: -sum(path.stat().st_size for path in wanted[u])):
        if wanted[unit]:
            print(unit)


if __name__ == "__main__":
    main()
