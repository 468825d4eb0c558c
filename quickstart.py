"""Set textsod up in .venv with nothing but Python and pip, then try it or test it.

python quickstart.py         cut "cup" out of an example photo, into cup.png
python quickstart.py test    run the tests; further arguments go to pytest
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run(*arguments: str) -> None:
    """Run a module of the environment's Python, and stop if it fails."""
    if status := subprocess.call([str(PYTHON), "-m", *arguments], cwd=ROOT):
        sys.exit(status)


def install(target: str) -> None:
    """Install the checkout, unless that was done since pyproject.toml last changed."""
    stamp = ENVIRONMENT / f"installed{target}.toml"
    project = (ROOT / "pyproject.toml").read_bytes()
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    if not stamp.exists() or stamp.read_bytes() != project:
        run("pip", "install", "--editable", target)
        stamp.write_bytes(project)


if __name__ == "__main__":
    if sys.version_info < (3, 14):  # noqa: UP036
        sys.exit("textsod needs Python 3.14 or newer")
    if sys.argv[1:2] == ["test"]:
        install(".[dev]")
        run("pytest", *sys.argv[2:])
    elif sys.argv[1:]:
        sys.exit(__doc__)
    else:
        install(".")
        run("textsod", "cut", "examples/coffee.jpg", "-t", "cup", "-o", "cup.png")
