"""Runs mtmd_client.py, and makes the models that it needs."""

import base64
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from llama_programs import MARKER, post
from support import inspect, model_of, read_gguf, renamed, write_gguf
from workloads import write_language_model

OURS = "Percepta serves this model"
THEIRS = "llama.cpp's own libmtmd serves this model"
ON_DEVICE = "percepta: the device encodes in"
COMPANION = "llama.cpp's own libmtmd loads the file too"


def client(llama, command, *, ours=True, launcher=None, variables=None, **arguments):
    return subprocess.run(
        [
            *(launcher or llama.launcher(ours)),
            sys.executable,
            Path(__file__).with_name("mtmd_client.py"),
            command,
        ],
        input=json.dumps(arguments, default=str),
        env=llama.environment() | {"PERCEPTA_PRECISION": "f32"} | (variables or {}),
        capture_output=True,
        text=True,
        timeout=120,
    )


def result_of(llama, command, **arguments):
    """With what was logged under "log"."""
    done = client(llama, command, **arguments)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout) | {"log": done.stderr}
    return result | {key: np.array(result[key]) for key in ("rows", "logits") if key in result}


def complete(address, prompt, paths, tokens=1):
    """The log-probabilities of the first token, and all the tokens."""
    files = [base64.b64encode(path.read_bytes()).decode() for path in paths]
    body = {"prompt": {"prompt_string": prompt, "multimodal_data": files}, "cache_prompt": False}
    body |= {"n_predict": tokens, "temperature": 0, "return_tokens": True}
    # Bytes that are no UTF-8 would hold the probabilities back.
    reply = post(address, "completion", body | {"n_probs": 300, "grammar": "root ::= [a-z]+"})
    first = sorted(reply["completion_probabilities"][0]["top_logprobs"], key=lambda t: t["id"])
    return np.array([token["logprob"] for token in first]), reply["tokens"]


def stand_in(folder, width):
    return write_language_model(folder / f"language-{width}.gguf", width)


def question(mmproj, folder, *inputs, width=None):
    """The arguments of the client's `evaluate`, with a stand-in for the language model."""
    if width is None:
        described = inspect(mmproj)
        width = (described["picture"] or described["sound"])["width"]
    return {
        "language": stand_in(folder, width),
        "mmproj": mmproj,
        "prompt": f"a{MARKER * len(inputs)}b",
        "inputs": inputs,
    }


def altered(family, folder, keys=None, change=lambda tensors: tensors):
    """llama.cpp wants a convolution's weights in f16."""
    own_keys, tensors = read_gguf(model_of(family))
    tensors = {n: t.astype(np.float16) if t.ndim == 4 else t for n, t in change(tensors).items()}
    return write_gguf(folder / f"{family}.gguf", own_keys | (keys or {}), tensors)


def unknown_projector(folder):
    """LLaVA's tower as Phi-4's, which Percepta lacks. Its rows are 48 wide."""

    def as_phi4(tensors):
        del tensors["v.class_embd"]
        tensors["v.position_embd.weight"] = tensors["v.position_embd.weight"][1:]
        # LLaVA's files have these two names the wrong way round.
        return renamed(tensors, ("ffn_up", "ffn_down"), ("ffn_down", "ffn_up"))

    limits = {"clip.vision.image_min_pixels": 56**2, "clip.vision.image_max_pixels": 224**2}
    return altered("llava", folder, {"clip.projector_type": "phi4"} | limits, as_phi4)


def other_unknown_projector(folder):
    """Kimi K2.5's tower as Kimi-VL's, which Percepta lacks too. Its rows are 32 wide."""

    def as_kimi_vl(tensors):
        table = tensors["v.position_embd.weight"]
        return tensors | {"v.position_embd.weight": table.reshape(-1, table.shape[-1])}

    return altered("kimi-k2.5", folder, {"clip.projector_type": "kimivl"}, as_kimi_vl)


def resident_megabytes(process, figure="RssAnon"):
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.search(rf"{figure}:\s*(\d+)", status)[1]) / 1000
