import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *arguments, "--no-deps", "--quiet"], check=True)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_screens_outside_the_checkout(route, tmp_path, example_photo):
    if route == "wheel":
        pip("wheel", ROOT, "--wheel-dir", tmp_path)
        [source] = tmp_path.glob("*.whl")
        assert source.stat().st_size < 80e6
    elif (ROOT / ".git").exists():
        source = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    pip("install", source, "--target", site := tmp_path / "site")

    def python(*arguments):
        options = {"cwd": tmp_path, "env": {"PYTHONPATH": str(site)}, "text": True}
        return subprocess.check_output([sys.executable, *arguments], **options)

    assert python("-c", "import retinakit; print(retinakit.__file__)").startswith(str(site))
    assert "1 graded" in python(site / "bin" / "retinakit", "screen", example_photo, "--out", "out")
    assert (tmp_path / "out" / "report.html").exists()
