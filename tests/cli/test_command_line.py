"""Help, and completion in real shells."""

import os
import pty
import re
import select
import shlex

import pytest

from support import ENVIRONMENT, STEPWATCH, run

SHELLS = {
    "bash": (["bash", "--norc", "-i"], 'eval "$(stepwatch completion bash)"'),
    "zsh": (
        ["zsh", "-fi"],
        'autoload -U compinit; compinit -u -D; eval "$(stepwatch completion zsh)"',
    ),
    "zsh, installed": (
        ["zsh", "-fi"],
        "stepwatch completion zsh > _stepwatch; fpath+=$PWD; autoload -U compinit; compinit -u -D",
    ),
}
COMPLETIONS = {
    "summ": "summary",
    "summary --form": "summary --format",
    "summary --format ht": "summary --format html",
    "summary --format=ht": "summary --format=html",
    "summary --top 3 two": "summary --top 3 two words.json",
    "summary --ranks two": "summary --ranks two",
    "export x --to a": "export x --to ascend-db",
    "cluster -m mstx_sum,slow_r": "cluster -m mstx_sum,slow_rank",
    "control tr": "control traces",
    "completion z": "completion zsh",
    "run --torch -o traces -- stepwat": "run --torch -o traces -- stepwatch",
}


def commands():
    return re.findall(r"^  ([a-z]+)  ", run("--help").stdout.split("Subcommands:")[1], re.M)


def test_each_command_has_an_example_that_it_accepts(tmp_path):
    (tmp_path / "profiles").mkdir()
    assert len(commands()) == 11
    for command in commands():
        examples = re.findall(
            rf"stepwatch ({command} [^)\n]*)", run(command, "--help").stdout.split("Example")[1]
        )
        assert examples, command
        for example in examples:
            # `run` gets as far as looking for its command, and the others for their input.
            if command == "watch" and "--on-alert" not in example:
                example += " --prometheus missing/file"
            status = {
                "watch": 1 + ("--on-alert" in example),
                "run": 127,
                "completion": 0,
                "doctor": 0,
            }.get(command, 1)
            run(*shlex.split(example), status=status, cwd=tmp_path, env={"PATH": str(tmp_path)})


def read_until(terminal, pattern):
    text = ""
    while not (found := re.search(pattern, text)):
        assert select.select([terminal], [], [], 60)[0], text
        text += os.read(terminal, 4096).decode()
    return found


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_options_values_and_paths(tmp_path, shell):
    (tmp_path / "traces").mkdir()
    (tmp_path / "trace.json").touch()
    (tmp_path / "two words.json").touch()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/stepwatch").symlink_to(STEPWATCH)
    command, set_up = SHELLS[shell]
    process, terminal = pty.fork()
    if process == 0:
        os.chdir(tmp_path)
        settings = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", "HOME": str(tmp_path), "TERM": "dumb"}
        os.execvpe(command[0], command, ENVIRONMENT | settings)
    try:
        os.write(terminal, f"bindkey -e; {set_up}; echo $((6 * 7))done\n".encode())
        read_until(terminal, "42done")
        found = {}
        for typed in COMPLETIONS:
            # Ctrl-A goes to the start of the line, to print it instead of running it.
            os.write(terminal, f"stepwatch {typed}\t\x01echo $((6 * 7)) \n".encode())
            found[typed] = read_until(terminal, r"42 stepwatch (.*?)/?\r")[1]
    finally:
        os.close(terminal)
        os.waitpid(process, 0)
    assert found == COMPLETIONS
