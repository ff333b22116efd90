"""Times llama.cpp's encoder with Percepta's ggml device and without it, interleaved.

llama.cpp tries flash attention on and off, and an f16, a q8_0 and, on a CPU with its instructions,
a bf16 file. It keeps the first round's fastest, and the device is given the same file and settings.
"""

import argparse

from contenders import Contender, fastest_floats, held_to_avx2
from measure import BUILD, Command, engine, machine, note, table
from workloads import WORKLOADS, Workload, llama_timer

DEVICE = [f"GGML_BACKEND_PATH={BUILD}/libggml-percepta.so", "MTMD_BACKEND_DEVICE=Percepta"]


def peer_for(workload: Workload, variables: list[str]) -> Contender:
    has_bf16 = fastest_floats(is_held=bool(variables)) == "bf16"
    settings: list[Command] = [
        [*llama_timer(workload, matrices), engine()["threads"], flash, *workload.counts]
        for matrices in ["bf16"] * has_bf16 + ["f16", "q8_0"]
        for flash in (1, 0)
    ]
    return Contender("llama.cpp", ["env", *variables], settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = ["llava", "smolvlm", "gemma4", "qwen3.5"]
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=usual)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--avx2", action="store_true", help="hold both to AVX2")
    given, rows = parser.parse_args(), []
    for name in given.workloads:
        held = [*held_to_avx2("Percepta"), *held_to_avx2("llama.cpp")] * given.avx2
        ours, theirs = Contender("device", ["env", *held, *DEVICE]), peer_for(WORKLOADS[name], held)
        for number in range(1, given.rounds + 1):
            note(f"{name}, round {number} of {given.rounds}")
            theirs.run()
            # Its first run packs the weights, which the wait for the first token includes.
            ours.settings = [[*theirs.settings[0][:-2], 1, WORKLOADS[name].counts[1]]]
            ours.run()
        _, model, _, _, _, flash, *_ = theirs.settings[0]
        best = (
            f"{str(model).removesuffix('.gguf').split('-')[-1]}, flash {'on' if flash else 'off'}"
        )
        peaks = [contender.median("peak_rss_mb") for contender in (ours, theirs)]
        memory = f"{peaks[0]:.0f} MB, {peaks[0] / peaks[1]:.2f} of llama.cpp's"
        rows.append([name, f"{ours.seconds:.2f} s", theirs.beside(ours), best, memory])
    heading = ["", "With the device", "llama.cpp alone", "Its best settings", "Peak memory"]
    print(f"{machine()}\n\n{table(heading, rows)}")


if __name__ == "__main__":
    main()
