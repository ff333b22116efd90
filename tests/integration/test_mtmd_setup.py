"""Configuring for a llama.cpp, and the launcher."""

import re
import shutil
import subprocess
import sys

import pytest
from support import BUILD, ROOT

HEADERS = ["tools/mtmd/mtmd.h", "tools/mtmd/mtmd-helper.h", "include/llama.h"]


def installed(llama, prefix, package=""):
    """As `cmake --install` lays it out or, with a package's name, as pip does."""
    shutil.copytree(llama.source / "ggml/include", prefix / "include")
    for header in HEADERS:
        shutil.copy(llama.source / header, prefix / "include")
    (prefix / package / "lib").mkdir(parents=True)
    for library in llama.programs.glob("lib*.so*"):
        (prefix / package / "lib" / library.name).symlink_to(library)
    return prefix


def configure(build, place, *options):
    lean = [f"-DPERCEPTA_{part}=OFF" for part in ("CPU", "IO", "CLI")]
    command = ["cmake", "-GNinja", "-S", ROOT, "-B", build, f"-DPERCEPTA_LLAMA={place}"]
    done = subprocess.run([*command, *lean, *options], capture_output=True, text=True)
    return done.returncode, " ".join(done.stderr.split())


def paths_of(build):
    cache = (build / "CMakeCache.txt").read_text()
    return dict(re.findall(r"(?m)^((?:LLAMA|MTMD)_\w+):\w+=(.*)", cache))


def test_headers_are_judged_by_what_they_declare(llama, tmp_path):
    prefix, build = installed(llama, tmp_path / "prefix"), tmp_path / "build"
    header = prefix / "include/mtmd.h"
    text = header.read_text()
    free = "MTMD_API void mtmd_free(mtmd_context * ctx);"
    added = (
        "// MTMD_API int mtmd_gone();\nMTMD_API int mtmd_new(mtmd_context *, void (*f)(int, int));"
    )
    header.write_text(text.replace(free, f"{free}\n{added}"))
    assert configure(build, prefix) == (0, "")
    exports = (build / "src/mtmd/exports.cpp").read_text()
    assert re.search(r"mtmd_new, .*, a0, a1\)", exports) and "mtmd_gone" not in exports
    for old, new, cause in (
        ("bool warmup;", "bool warmup, novel;", "mtmd_context_params has other fields"),
        ("bool mergeable)", "int mergeable)", "mtmd_bitmap_set_mergeable is declared differently"),
    ):
        header.write_text(text.replace(old, new))
        status, message = configure(build, prefix)
        assert status != 0 and cause in message and "0.3.38" in message


def test_later_fields_are_optional(llama, tmp_path):
    header = installed(llama, tmp_path / "prefix") / "include/mtmd-helper.h"
    header.write_text(
        re.sub(r"bool (audio_duplex|text_gen|no_soundtrack);", "", header.read_text())
    )
    assert configure(tmp_path / "build", tmp_path / "prefix") == (0, "")
    includes = [f"-I{folder}" for folder in (header.parent, ROOT / "src", ROOT / "include")]
    source = ROOT / "src/mtmd/capabilities.cpp"
    subprocess.run(["c++", "-std=c++20", "-w", "-fsyntax-only", *includes, source], check=True)


def test_configuring_again_forgets_the_last_llama_cpp(llama, tmp_path):
    build, library = tmp_path / "build", llama.programs / "libllama.so"
    assert configure(build, llama.source, f"-DLLAMA_LIBRARY={library}") == (0, "")
    assert paths_of(build)["LLAMA_LIBRARY"] == str(library)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "it's"], check=True)
    packages = installed(llama, next(tmp_path.glob("it's/lib/*/site-packages")), "llama_cpp")
    (packages / "llama_cpp/__init__.py").touch()
    assert configure(build, tmp_path / "it's/bin/python") == (0, "")
    assert all(path.startswith(str(packages)) for path in paths_of(build).values())
    subprocess.run(["sh", "-n", build / "mtmd/with-percepta"], check=True)
    assert "no Python that has llama-cpp-python" in configure(build, sys.executable)[1]
    assert "BUILD_SHARED_LIBS" in configure(build, llama.source)[1]


def launch(llama, *words, **variables):
    environment = llama.environment() | variables
    return subprocess.run(
        [*llama.launcher(True), *words], env=environment, capture_output=True, text=True
    )


def test_the_launcher_keeps_the_arguments_and_says_that_percepta_is_in_use(llama):
    done = launch(llama, sys.executable, "-c", "import sys; print(sys.argv[1:])", "a b", "*")
    assert done.stdout == "['a b', '*']\n" and done.stderr.startswith("percepta: in use")


def test_a_link_to_the_launcher(llama, tmp_path):
    (tmp_path / "link").symlink_to(llama.swap.resolve() / "with-percepta")
    words = [tmp_path / "link", sys.executable, "-c", ""]
    done = subprocess.run(words, env=llama.environment(), capture_output=True, text=True)
    assert done.returncode == 0 and str(llama.swap.resolve()) in done.stderr


def test_it_can_be_installed(llama, tmp_path):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path], check=True)
    words = [tmp_path / "bin/percepta", "with", sys.executable, "-c", "import llama_cpp.mtmd_cpp"]
    done = subprocess.run(words, env=llama.environment(), capture_output=True, text=True)
    assert done.returncode == 0 and f"Percepta's libmtmd, {tmp_path}/lib" in done.stderr


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("libmtmd.so.9", [], "loads libmtmd.so.9, but this is"),
        (None, ["-Wl,--disable-new-dtags"], "has an RPATH"),
        ("libother.so", [], "BUILD_SHARED_LIBS"),
    ],
)
def test_the_launcher_refuses_a_program_that_would_ignore_it(llama, name, flags, cause, tmp_path):
    name = name or next(llama.swap.glob("libmtmd.so.*")).name
    for code, words in (
        ("int f() { return 0; }", ["-shared", f"-Wl,-soname,{name}", "-o", name]),
        ("int f(); int main() { return f(); }", ["-x", "none", name, "-o", "llama-server", *flags]),
    ):
        command = ["cc", f"-Wl,-rpath,{tmp_path}", "-x", "c", "-", *words]
        subprocess.run(command, input=code, text=True, cwd=tmp_path, check=True)
    done = launch(llama, tmp_path / "llama-server")
    assert done.returncode == 1 and "NOT in use" in done.stderr and cause in done.stderr


def test_the_launcher_refuses_another_python(llama, tmp_path):
    for variables, cause in (
        ({"LLAMA_CPP_LIB_PATH": str(tmp_path)}, "of another version"),
        ({"LLAMA_CPP_LIB_PATH": "", "PYTHONPATH": ""}, "has no llama-cpp-python"),
    ):
        done = launch(llama, sys.executable, "-c", "print(1)", **variables)
        assert (done.returncode, done.stdout) == (1, "") and cause in done.stderr
