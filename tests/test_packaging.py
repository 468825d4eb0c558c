import os
import re
import subprocess
import sys


def test_the_wheel_holds_two_packages_with_every_file(examples, site):
    assert {p.name for p in site.iterdir() if p.suffix != ".dist-info"} == {"textsod", "psod_core"}
    for package, home in (("textsod", site), ("psod_core", site), ("demos", site / "textsod")):
        for file in (examples.parent / package).rglob("*.*"):
            assert file.suffix == ".pyc" or (home / file.relative_to(examples.parent)).exists()


def test_the_comfyui_file_in_the_docs_runs_on_the_wheel_s_own_weights(examples, site, tmp_path):
    text = (examples.parent / "docs/interfaces.md").read_text(encoding="utf-8")
    (script,) = re.findall("```python\n(from textsod.plugins.*?)```", text, re.DOTALL)
    script += """
import torch
from psod_core.store import SHIPPED
mask, *_ = NODE_CLASS_MAPPINGS["TextsodSegment"]().run(torch.rand(1, 8, 9, 3), "")
print(list(mask.shape), SHIPPED)
"""
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert printed.decode().strip() == f"[1, 8, 9] {site / 'textsod' / 'checkpoints'}"
