"""What the distributions, the image and the charts say that they need and are."""

import re
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

from rescind import verifier_only
from rescind_core.version import VERSION
from tests.support.command import rescind

ROOT = Path(__file__).parents[2]
FULL, VERIFIER = (
    tomllib.loads((ROOT / folder / "pyproject.toml").read_text()) for folder in (".", "verifier")
)


def test_the_images_and_the_charts_have_the_packages_version():
    deploy = ROOT / "deploy"
    values = deploy.glob("helm/*/values.yaml")
    for path in (deploy / "Dockerfile", deploy / "compose.yaml", *values):
        assert set(re.findall(r"\brescind:([\d.]+)", path.read_text())) == {VERSION}, path
    charts = [yaml.safe_load(path.read_text()) for path in deploy.glob("helm/*/Chart.yaml")]
    assert [(chart["version"], chart["appVersion"]) for chart in charts] == [(VERSION, VERSION)] * 2


def test_the_verifier_allows_the_same_versions_as_the_full_install():
    assert set(VERIFIER["project"]["dependencies"]) < set(FULL["project"]["dependencies"])
    assert VERIFIER["project"]["requires-python"] == FULL["project"]["requires-python"]


def test_the_verifiers_command_has_verify_and_the_version_alone():
    command = get_command(verifier_only.app)
    assert list(command.commands) == ["verify"]
    assert [option.opts for option in command.params] == [["--version"]]


def test_the_images_build_is_given_every_package_of_the_wheel():
    allowed = set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    packages = FULL["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {Path(package).parts[0] for package in packages} <= allowed


@pytest.mark.parametrize("missing", ["onnx", "onnxscript"])
def test_without_the_onnx_extra_the_export_says_how_to_install_it(missing, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, missing, None)
    model, out = ROOT / "tests" / "stored" / "format1" / "model", tmp_path / "model.onnx"
    result = rescind("export-onnx", model, "--allow-unsigned", "--out", out)
    assert result.exit_code == 1
    assert f"needs {missing}," in result.stderr
    assert "pip install '.[onnx]'" in result.stderr
    assert not out.exists()
    assert any(
        one.startswith(f"{missing}>") for one in FULL["project"]["optional-dependencies"]["onnx"]
    )
