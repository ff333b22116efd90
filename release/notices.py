"""Lists the libraries in a package with their licences, and gathers their sources.

A library under the GPL is refused, and so is one under the LGPL whose source is not at hand.
"""

import json
import re
import shutil
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path

# These conda-forge packages are compiled into our own files. "gcc" is libgcc and libstdc++.
COMPILED_IN = ("cli11", "gcc", "nanobind", "nlohmann_json", "xxhash")
OWN_LICENCE = "Apache-2.0"
# The licence of GCC's runtime libraries, whose exception frees their users from the GPL.
RUNTIME_LICENCE = "GPL-3.0-only WITH GCC-exception-3.1"

PAGE = """# Libraries in this package

Percepta is under Apache-2.0. These libraries come with it, unchanged, and `licenses/` has the terms
of each. You may replace those that are under the LGPL: change them, and run `make dist` in
Percepta's source. Their sources are in the release's `percepta-VERSION-library-sources.tar`.

This software is based in part on the work of the Independent JPEG Group.

| Library | Version | Licence | Source |
|---|---|---|---|
{rows}
"""


@dataclass(frozen=True)
class Library:
    name: str
    version: str
    licence: str
    source: str
    texts: Path
    archive: str = ""  # The file of its source, if that was downloaded.
    recipe: Path | None = None  # How conda-forge built it, with any patches.


def built_from_source(prefix: Path) -> list[Library]:
    return [
        Library(path.stem, **json.loads(path.read_text()), texts=path.with_suffix(""))
        for path in (prefix / "notices").glob("*.json")
    ]


def original_name(bundled: str) -> str:
    """auditwheel puts a hash before the first dot of a library's name."""
    return re.sub(r"-[0-9a-f]{8}\.", ".", bundled, count=1)


def texts_of(package: Path) -> Path:
    """GCC's packages keep theirs in another place than all the others."""
    usual = package / "info/licenses"
    return usual if usual.exists() else package / "share/licenses"


def from_conda(environment: Path, bundled: list[str]) -> list[Library]:
    records = [json.loads(path.read_text()) for path in environment.glob("conda-meta/*.json")]
    owners = {Path(file).name: record["name"] for record in records for file in record["files"]}
    names = set(COMPILED_IN)
    for file in map(original_name, bundled):
        if file not in owners:
            raise SystemExit(f"{file} is bundled, but is in no package of {environment}")
        names.add(owners[file])
    by_name = {re.sub("^gcc_impl_.*", "gcc", record["name"]): record for record in records}
    return [
        Library(
            name,
            by_name[name]["version"],
            by_name[name]["license"],
            f"conda-forge's build {by_name[name]['build']}",
            texts_of(Path(by_name[name]["extracted_package_dir"])),
            recipe=Path(by_name[name]["extracted_package_dir"]) / "info/recipe",
        )
        for name in names
    ]


def pdfium(environment: Path) -> Library:
    """PDFium is taken out of pypdfium2, which has the terms of all that is compiled into it."""
    record = json.loads(next(environment.glob("conda-meta/pypdfium2-*.json")).read_text())
    return Library(
        "PDFium",
        f"as in pypdfium2 {record['version']}",
        "BSD-3-Clause AND Apache-2.0 AND LicenseRef-PDFium-third-party",
        f"conda-forge's build {record['build']}",
        next(environment.glob("lib/*/site-packages/pypdfium2-*/licenses/BUILD_LICENSES")),
    )


def cuda_runtime(environment: Path) -> Library:
    """NVIDIA's static runtime is linked into libpercepta, which its licence allows."""
    record = json.loads(next(environment.glob("conda-meta/cuda-cudart-static_*.json")).read_text())
    return Library(
        "cuda-cudart",
        record["version"],
        record["license"],
        f"conda-forge's build {record['build']}",
        texts_of(Path(record["extracted_package_dir"])),
    )


def merged(from_source: list[Library], prebuilt: list[Library]) -> list[Library]:
    """A prebuilt library takes the source that was downloaded for it, if the versions agree."""
    by_name = {library.name: library for library in from_source}
    for library in prebuilt:
        source = by_name.get(library.name)
        archive = source.archive if source and source.version == library.version else ""
        by_name[library.name] = replace(library, archive=archive)
    return list(by_name.values())


def licence_expression(libraries: list[Library]) -> str:
    """All the licences of a package as one SPDX expression, with Percepta's first."""
    terms = set()
    for library in libraries:
        is_choice = " OR " in library.licence
        terms |= {f"({library.licence})"} if is_choice else set(library.licence.split(" AND "))
    return " AND ".join([OWN_LICENCE, *sorted(terms - {OWN_LICENCE})])


def write_sources(libraries: list[Library], downloads: Path, output: Path) -> None:
    for library in libraries:
        if "LGPL" in library.licence and not library.archive:
            raise SystemExit(
                f"{library.name} {library.version} is under the LGPL, so its source must be "
                "offered; add that version to release/libraries/CMakeLists.txt"
            )
    with tarfile.open(output, "w") as sources:
        for library in sorted(libraries, key=lambda library: library.name):
            if not library.archive:
                continue
            sources.add(downloads / library.archive, f"{output.stem}/{library.archive}")
            if library.recipe:
                sources.add(library.recipe, f"{output.stem}/{library.name}-conda-forge-recipe")


def is_under_the_gpl(licence: str) -> bool:
    return licence != RUNTIME_LICENCE and re.search(r"(?<!L)GPL", licence) is not None


def write(libraries: list[Library], folder: Path) -> None:
    rows = []
    for library in sorted(libraries, key=lambda library: library.name.lower()):
        if is_under_the_gpl(library.licence):
            raise SystemExit(f"{library.name} is under {library.licence}, and may not be bundled")
        shutil.copytree(library.texts, folder / "licenses" / library.name)
        rows.append(
            f"| {library.name} | {library.version} | {library.licence} | {library.source} |"
        )
    (folder / "THIRD-PARTY.md").write_text(PAGE.format(rows="\n".join(rows)))
