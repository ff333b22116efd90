"""What can be checked of tools/gpu_report.py without a GPU, and without building again."""

import json
import sys

import gpu_report
import pytest


@pytest.mark.parametrize("nvidia_smi", [None, "echo 'No devices were found'; exit 6"])
def test_it_fails_without_a_gpu(nvidia_smi, tmp_path, monkeypatch):
    if nvidia_smi:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{nvidia_smi}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(gpu_report, "BUNDLE", tmp_path)
    monkeypatch.setattr(sys, "argv", ["gpu_report.py", str(tmp_path / "out")])
    assert gpu_report.main() == 1
    stages = json.loads((tmp_path / "out/results.json").read_text())["stages"]
    assert list(stages) == ["GPU"] and "finds no GPU" in stages["GPU"]["outcome"]


def test_a_stage_that_hangs_is_stopped_and_the_earlier_ones_are_kept(tmp_path):
    report = gpu_report.Report(tmp_path, is_emulated=True)
    stages = gpu_report.Stages(report, gpu_report.TIMING_SECONDS + 0.2, is_emulated=True)
    assert report.run("quick", lambda: None)
    assert not report.run("slow", lambda: stages.call("slow", ["sleep", 1000]))
    assert stages.processes[0].wait() < 0
    text = (tmp_path / "report.md").read_text()
    assert "| quick | passed |" in text and "| slow | FAILED: the time ran out" in text
