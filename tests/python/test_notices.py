"""The list of the libraries that a package bundles."""

import json
import tarfile
from dataclasses import replace

import notices
import pytest


def library(tmp_path, licence):
    (tmp_path / "texts").mkdir()
    (tmp_path / "texts/COPYING").write_text("terms")
    return notices.Library("codec", "1.0", licence, "its makers", tmp_path / "texts")


@pytest.mark.parametrize("licence", ["GPL-2.0-or-later", "MIT AND GPL-3.0-only", "AGPL-3.0-only"])
def test_the_gpl_is_refused(licence, tmp_path):
    with pytest.raises(SystemExit, match="may not be bundled"):
        notices.write([library(tmp_path, licence)], tmp_path)


@pytest.mark.parametrize("licence", ["MIT", "LGPL-2.1-or-later", notices.RUNTIME_LICENCE])
def test_others_are_listed_with_their_terms(licence, tmp_path):
    notices.write([library(tmp_path, licence)], tmp_path)
    assert f"| codec | 1.0 | {licence} |" in (tmp_path / "THIRD-PARTY.md").read_text()
    assert (tmp_path / "licenses/codec/COPYING").read_text() == "terms"


def test_each_bundled_file_is_traced_to_its_package(tmp_path):
    (tmp_path / "conda-meta").mkdir()
    for name in (*notices.COMPILED_IN, "glib", "unused"):
        record = dict.fromkeys(("version", "license", "build", "extracted_package_dir"), "")
        record |= {"name": name, "files": [f"lib/lib{name}-2.0.so.0"]}
        (tmp_path / f"conda-meta/{name}.json").write_text(json.dumps(record))
    found = notices.from_conda(tmp_path, ["libglib-2-0123abcd.0.so.0"])
    assert {library.name for library in found} == {*notices.COMPILED_IN, "glib"}
    with pytest.raises(SystemExit, match=r"libx264\.so\.1 is bundled"):
        notices.from_conda(tmp_path, ["libx264-0123abcd.so.1"])


def test_a_packages_licence_names_each_librarys_once(tmp_path):
    codec = library(tmp_path, "")
    licences = ["MIT", "Apache-2.0 OR BSD-3-Clause", "IJG AND MIT", "Apache-2.0", "LGPL-2.1-only"]
    assert notices.licence_expression([replace(codec, licence=one) for one in licences]) == (
        "Apache-2.0 AND (Apache-2.0 OR BSD-3-Clause) AND IJG AND LGPL-2.1-only AND MIT"
    )


def test_a_prebuilt_library_under_the_lgpl_needs_the_source_of_its_version(tmp_path):
    prebuilt = replace(library(tmp_path, "LGPL-2.1-only"), recipe=tmp_path / "texts")
    source = replace(prebuilt, archive="codec.tgz", recipe=None)
    (tmp_path / "codec.tgz").write_text("source")
    output = tmp_path / "sources.tar"
    for sources in ([], [replace(source, version="0.9")]):
        with pytest.raises(SystemExit, match=r"codec 1\.0 is under the LGPL"):
            notices.write_sources(notices.merged(sources, [prebuilt]), tmp_path, output)
    notices.write_sources(notices.merged([source], [prebuilt]), tmp_path, output)
    with tarfile.open(output) as archive:
        names = set(archive.getnames())
    assert {"sources/codec.tgz", "sources/codec-conda-forge-recipe/COPYING"} <= names
