"""`percepta with`, on real programs and on scripts that stand in for those with a GPU."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from llama_programs import CONDA, MARKER
from mtmd_support import ON_DEVICE, OURS, THEIRS, complete, question, result_of, unknown_projector
from support import BUILD, INPUTS, error, model_of, refusal, run, succeed

PICTURE = INPUTS / "small.png"
DEVICE_FILE = BUILD / "libggml-percepta.so"
# It lists the devices as llama.cpp does, and otherwise prints how it was started.
PROGRAM = """#!/bin/sh
case " $* " in
  *" --list-devices "*)
    echo "Available devices:"
    case "$GPU:$GGML_BACKEND_PATH" in 1:* | *cuda*) echo "  CUDA0: A (80 MiB, 70 MiB free)"; esac
    case "$GGML_BACKEND_PATH" in *percepta*) echo "  Percepta: Kernels (0 MiB, 0 MiB free)"; esac
    ;;
  *" --help "*) echo "$HELP" ;;
  *) exec "$PYTHON" -c 'import json, os, sys
print(json.dumps([sys.argv[1:], dict(os.environ)]))' "$@"
esac
"""


def stand_in_program(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(PROGRAM)
    path.chmod(0o755)
    return path


def started(*words, **variables):
    """The program's arguments and environment, and what the launcher said."""
    done = run("with", *words, env={"PYTHON": sys.executable} | variables)
    assert done.returncode == 0 and done.stderr.count("\n") == 1, done.stderr
    return *json.loads(done.stdout), done.stderr


def test_the_variables():
    assert succeed("with", "--env") == (
        f"GGML_BACKEND_PATH={DEVICE_FILE}\nLD_PRELOAD={DEVICE_FILE}\nMTMD_BACKEND_DEVICE=Percepta\n"
    )
    assert "either a program" in refusal("with", status=2)
    assert "either a program" in refusal("with", "--env", "true", status=2)
    assert "no program llama-absent" in refusal("with", "llama-absent")


def test_the_arguments_are_the_programs(tmp_path):
    words = ["--env", "a b", "*", "", "--", "$(true)", "[a,b]", "--only", "x"]
    program = stand_in_program(tmp_path / "it's here/llama-server")
    for before in ([], ["--"], ["--only", "device"], ["--only=device"]):
        assert started(*before, program, *words)[0] == words


@pytest.mark.parametrize(
    ("words", "variables", "is_moved"),
    [
        ([], {}, False),
        (["--no-mmproj-offload"], {}, True),
        (["--no_mmproj_offload"], {}, True),
        (["--no-mmproj-offload", "--mmproj-offload"], {}, False),
        (["-mmdev", "none"], {}, True),
        (["--mmproj-device", "Percepta"], {}, True),
        (["--mmproj-device", "CUDA0"], {"LLAMA_ARG_MMPROJ_OFFLOAD": "0"}, False),
        ([], {"LLAMA_ARG_MMPROJ_OFFLOAD": "false"}, True),
        ([], {"LLAMA_ARG_NO_MMPROJ_OFFLOAD": "1"}, True),
        ([], {"MTMD_BACKEND_DEVICE": "CUDA0"}, False),
        (["--device", "none"], {"HELP": "--mmproj-device"}, True),
        (["--device", "none"], {}, False),  # An older build's projector does not follow that.
    ],
)
def test_a_projector_leaves_a_gpu_only_when_asked(words, variables, is_moved, tmp_path):
    program = stand_in_program(tmp_path / "llama-server")
    given, environment, said = started(program, "-m", "a", *words, GPU=1, **variables)
    if is_moved:
        assert given == ["-m", "a", *(words if "--device" in words else [])]
        assert environment["MTMD_BACKEND_DEVICE"] == "Percepta" and ": in use" in said
        assert not any("MMPROJ_OFFLOAD" in name for name in environment)
    else:
        assert given == ["-m", "a", *words] and "NOT in use: the projector stays on CUDA0" in said
        assert "GGML_BACKEND_PATH" not in environment and variables.items() <= environment.items()


def test_the_users_own_back_end_is_loaded_too(tmp_path):
    other = tmp_path / "libggml-other.so"
    other.write_text("It is no library, so ggml names it as it fails.")
    done = run(
        "with", CONDA.programs / "llama-server", "--list-devices", env={"GGML_BACKEND_PATH": other}
    )
    assert "  Percepta: " in done.stdout and f"failed to load {other}" in done.stderr


def test_an_installation_whose_path_has_a_space(tmp_path):
    prefix, model, log = tmp_path / "my tools", model_of("llava"), tmp_path / "log"
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True)
    printed = subprocess.check_output([prefix / "bin/percepta", "with", "--env"], text=True)
    variables = dict(line.split("=", 1) for line in printed.splitlines())
    language = question(model, tmp_path)["language"]
    with CONDA.server(language, model, False, log, "-lv", "4", **variables) as address:
        complete(address, f"a{MARKER}b", [PICTURE])
    assert ON_DEVICE in log.read_text()


def test_a_program_that_is_not_known_is_not_asked_anything(tmp_path):
    program = stand_in_program(tmp_path / "llama-start.sh")
    _, environment, said = started(program)
    assert (
        "NOT in use" in said and "--only device" in said and "GGML_BACKEND_PATH" not in environment
    )
    assert started("--only", "device", program)[1]["GGML_BACKEND_PATH"] == str(DEVICE_FILE)


def test_ollama(tmp_path):
    ollama = stand_in_program(tmp_path / "bin/ollama")
    assert "has no llama-server" in started(ollama, "serve")[2]
    stand_in_program(tmp_path / "lib/ollama/llama-server")
    assert "only `ollama serve`" in started(ollama, "run", "gemma")[2]
    for backend, is_reached in (("vulkan/libggml-vulkan.so", True), ("v13/libggml-cuda.so", False)):
        stand_in_program(tmp_path / "lib/ollama" / backend)
        _, environment, said = started(ollama, "serve")
        assert ("MTMD_BACKEND_DEVICE" in environment) == is_reached == ("NOT" not in said)


def test_python_gets_the_device(any_bindings, tmp_path):
    asked = question(model_of("llava"), tmp_path, PICTURE)
    rows = [
        result_of(any_bindings, "rows_in_any_version", ours=o, **asked) for o in (False, "device")
    ]
    assert ON_DEVICE in rows[1]["log"] and ON_DEVICE not in rows[0]["log"]
    assert 0 < error(rows[1]["rows"], rows[0]["rows"]) < 2e-2


def test_python_gets_the_better_of_the_two(llama, any_bindings, tmp_path):
    fits = any_bindings.version == llama.version
    launcher = llama.launcher("either")
    asked = question(model_of("llava"), tmp_path, PICTURE) | {"launcher": launcher}
    log = result_of(any_bindings, "rows_in_any_version", **asked)["log"]
    assert (OURS in log) == fits == ("which fits" in log) and (ON_DEVICE in log) != fits
    asked = question(unknown_projector(tmp_path), tmp_path, PICTURE, width=48)
    log = result_of(any_bindings, "rows_in_any_version", **asked, launcher=launcher)["log"]
    assert (THEIRS in log) == fits and ON_DEVICE in log


@pytest.mark.parametrize("use_gpu", [True, False])
def test_python_leaves_a_projector_on_its_gpu(llama, use_gpu, tmp_path):
    asked = question(unknown_projector(tmp_path), tmp_path, PICTURE, width=48)
    params = {"gpu": "Abacus", "use_gpu": use_gpu}
    log = result_of(llama, "evaluate", ours="either", **asked, params=params)["log"]
    assert ("stays on its GPU" in log) == use_gpu == (ON_DEVICE not in log)


def test_pythons_own_sitecustomize_and_scripts_still_run(llama, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import builtins; builtins.customized = 7")
    script = tmp_path / "chat"
    script.write_text(f"#!{sys.executable}\nprint(customized)")
    script.chmod(0o755)
    environment = llama.environment()
    environment["PYTHONPATH"] += f"{os.pathsep}{tmp_path}"
    done = run("with", script, env=environment)
    assert done.stdout == "7\n" and ": in use" in done.stderr


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("", "it lacks the function mtmd_"),
        ("void mtmd_novel(void) {}", "it has a new function, mtmd_novel"),
        ("SAME", "its mtmd_context_params differ"),
    ],
)
def test_a_libmtmd_of_another_build_gets_the_device(llama, code, cause, tmp_path):
    for library in [*llama.programs.glob("libllama.so*"), *llama.programs.glob("libggml*")]:
        shutil.copy(library, tmp_path, follow_symlinks=False)
    if code == "SAME":
        listed = ["nm", "-D", "--defined-only", "-j", llama.programs / "libmtmd.so"]
        names = subprocess.check_output(listed, text=True).split()
        code = "".join(f"void {name}(void) {{}}" for name in names if name.startswith("mtmd_"))
    command = ["cc", "-shared", "-fPIC", "-o", tmp_path / "libmtmd.so.1", "-x", "c", "-"]
    subprocess.run(command, input=code, text=True, check=True)
    environment = llama.environment() | {"LLAMA_CPP_LIB_PATH": tmp_path}
    said = run("with", "--libmtmd", llama.swap, sys.executable, "-c", "", env=environment).stderr
    assert "gets Percepta's ggml device" in said and cause in said
