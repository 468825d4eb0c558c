import shutil
import subprocess
import sys
import zipfile


def test_the_wheel_holds_two_packages_and_runs_on_its_own_weights(examples, tmp_path):
    unwanted = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__")
    source = shutil.copytree(examples.parent, tmp_path / "source", ignore=unwanted)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    assert {p.name for p in site.iterdir() if p.suffix != ".dist-info"} == {"textsod", "psod_core"}
    for package in ("textsod", "psod_core"):
        for file in (source / package).rglob("*.*"):
            assert (site / file.relative_to(source)).exists()
    script = "from textsod.checkpoint import *; from psod_core.store import SHIPPED\n"
    script += "Checkpoint.load(); print(SHIPPED.parts[-3:])"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=site, text=True)
    assert printed.strip() == "('site', 'textsod', 'checkpoints')"
