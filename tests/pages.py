"""The examples in the documentation."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def shell_lines(page):
    return "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()


def commands(page):
    lines = shell_lines(page)
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("tuner ")]
