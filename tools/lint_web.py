"""Lint the page's scripts as the one script that they become, so that each may use the others."""

from __future__ import annotations

import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from deno import find_deno_bin

ROOT = Path(__file__).resolve().parent.parent
RULES = "no-undef,eqeqeq"
# Deno knows the rest of the web platform.
BROWSER_GLOBALS = {
    "document",
    "devicePixelRatio",
    "getComputedStyle",
    "matchMedia",
    "requestAnimationFrame",
    "ResizeObserver",
}


def lint(source: str) -> list[tuple[int, str]]:
    """Return the line and the message of each finding."""
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "page.js")).write_text(source, encoding="utf-8")
        command = [
            find_deno_bin(),
            "lint",
            "--no-config",
            "--json",
            f"--rules-include={RULES}",
            str(script),
        ]
        settings = os.environ | {"DENO_NO_UPDATE_CHECK": "1", "DENO_DIR": folder}
        report = json.loads(
            subprocess.run(command, capture_output=True, env=settings, check=False).stdout
        )
    findings = [(one["range"]["start"]["line"], one["message"]) for one in report["diagnostics"]]
    findings += [(1, error["message"]) for error in report["errors"]]
    return [
        one for one in findings if one[1].removesuffix(" is not defined") not in BROWSER_GLOBALS
    ]


def main(folder: Path) -> None:
    embedded = re.findall(r'"web/(\w+\.js)\.inc"', (ROOT / "src/output/html.cpp").read_text())
    texts = {name: (folder / name).read_text(encoding="utf-8") for name in embedded}
    places = list(
        itertools.chain.from_iterable(
            ((name, line + 1) for line in range(text.count("\n"))) for name, text in texts.items()
        )
    )
    findings = [
        f"web/{places[line - 1][0]}:{places[line - 1][1]}: {message}"
        for line, message in lint("".join(texts.values()))
    ]
    findings += [
        f"web/{path.name}: no page includes it"
        for path in folder.glob("*.js")
        if path.name not in texts
    ]
    if findings:
        sys.exit("\n".join(findings))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "web")
