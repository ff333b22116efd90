"""Times EmbeddingGemma 2 beside sentence-transformers, on trained weights.

Both models stay loaded, and take each input in turn. The peer runs in f32, as the model's authors
advise for a CPU, or in bf16 where the CPU has its instructions.
"""

import argparse
import statistics
from functools import partial
from pathlib import Path

import numpy as np
import percepta
import torch
from contenders import fastest_floats
from measure import ROOT, SCRATCH, machine, milliseconds, table
from scipy.io import wavfile
from sentence_transformers import SentenceTransformer

MODEL = "google/embeddinggemma-2"
INPUTS = ROOT / "tests/fixtures/inputs"


def half_a_minute() -> Path:
    rate, samples = wavfile.read(INPUTS / "speech.wav")
    SCRATCH.mkdir(parents=True, exist_ok=True)
    wavfile.write(SCRATCH / "speech-30.wav", rate, np.resize(samples, 30 * rate))
    return SCRATCH / "speech-30.wav"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    ours = percepta.Encoder(MODEL, pool=True, normalize=True)
    dtype = torch.bfloat16 if fastest_floats() == "bf16" else torch.float32
    peer = SentenceTransformer(MODEL, device="cpu", model_kwargs={"dtype": dtype})
    photo, sound, words = INPUTS / "photo.jpg", half_a_minute(), "a red kite over the sea"
    rate, samples = wavfile.read(sound)
    decoded = {"array": samples / np.float32(32768), "sampling_rate": rate}
    pairs = {
        "An image": (partial(ours.encode, photo), partial(peer.encode, {"image": str(photo)})),
        "30 s of audio": (partial(ours.encode, sound), partial(peer.encode, {"audio": decoded})),
        "A query": (
            partial(ours.encode, percepta.Text(words), prompt="query"),
            partial(peer.encode_query, words),
        ),
    }
    lines = []
    for name, (mine, theirs) in pairs.items():
        vector, wanted = np.ravel(mine()), np.ravel(theirs())  # This also warms both up.
        cosine = float(vector @ wanted / np.linalg.norm(wanted))
        times = [(milliseconds(mine), milliseconds(theirs)) for _ in range(rounds)]
        medians = [f"{statistics.median(each):.0f} ms" for each in zip(*times, strict=True)]
        ratio = statistics.median(b / a for a, b in times)
        lines.append([name, *medians, f"{ratio:.2f}×", f"{cosine:.5f}"])
    heading = ["", f"Percepta {ours.precision}", "sentence-transformers", "Ratio", "Cosine"]
    print(f"{machine()}; rounds: {rounds}\n\n{table(heading, lines)}")


if __name__ == "__main__":
    main()
