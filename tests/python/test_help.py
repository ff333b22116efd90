"""What `--help` shows."""

import re
import shlex

import pytest
from support import succeed


def subcommands():
    return re.findall(r"(?m)^  ([a-z]+) {3,}[A-Z]", succeed("--help"))


def options_of(command):
    return set(re.findall(r"(?m)^ +(?:(-\w)\b,? *)?(--[\w-]+)?", succeed(command, "--help")))


def listed_by(command):
    return {name for names in options_of(command) for name in names if name}


def test_each_help_opens_with_examples_that_use_listed_options():
    assert len(subcommands()) == 12
    for command in ([], *([name] for name in subcommands())):
        _, examples = succeed(*command, "--help").split("\n\n", 1)
        assert examples.startswith("Examples:\n"), command
        lines = re.findall(r"(?m)^  percepta (.*)", re.split(r"\n\n(?! )", examples)[0])
        assert lines, command
        for name, *words in map(shlex.split, lines):
            assert command in ([], [name])
            own = words[:1] if name == "with" else words
            assert {word for word in own if word.startswith("-")} <= listed_by(name), words


@pytest.mark.parametrize(
    ("command", "own", "others"),
    [
        ("encode", {"--pool", "--fps", "--prune", "--max-pixels"}, {"--like", "--port"}),
        ("search", {"--like", "--under", "--precision"}, {"--pool", "--fps", "--max-rows"}),
        ("serve", {"--port", "--max-pixels", "--device"}, {"--pool", "--icc", "--output"}),
        ("bench", {"--runs", "--precision"}, {"--prune", "--pool", "--max-rows"}),
        ("convert", {"--allow-unused"}, {"--precision", "--pool"}),
    ],
)
def test_a_subcommand_lists_only_its_own_options(command, own, others):
    assert own <= listed_by(command) and not others & listed_by(command)
