"""What can be checked of the image, the Compose stack and the manifests without running them."""

import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from streameval.cli.options import load
from tests.conftest import server_needed
from tests.servers.processes import UnavailableError, program
from tests.servers.prometheus import DEPLOY

DOCKERFILE = (DEPLOY / "Dockerfile").read_text()


@pytest.fixture(scope="module")
def services():
    with server_needed():
        name = program("docker-compose", "docker")
        compose = [name, *["compose"] * (name == "docker")]
        if subprocess.run([*compose, "version"], capture_output=True, check=False).returncode:
            raise UnavailableError("this Docker has no Compose")
    command = [*compose, "--file", DEPLOY / "compose.yml", "config"]
    result = subprocess.run([*command, "--format", "json"], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_the_stack_publishes_on_loopback_and_has_no_password(services):
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    assert not re.search(
        "password|secret", json.dumps([each.get("environment") for each in services.values()]), re.I
    )
    # Grafana would otherwise make the account admin, with the password admin.
    assert services["grafana"]["environment"]["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"


def test_the_files_that_the_stack_mounts_exist_and_name_its_services(services):
    mounts = [volume for each in services.values() for volume in each.get("volumes", ())]
    sources = [Path(mount["source"]) for mount in mounts if mount["type"] == "bind"]
    assert [source for source in sources if not source.exists()] == []
    files = [file for source in sources for file in (source, *source.rglob("*")) if file.suffix == ".yml"]
    hosts = {host for file in files for host in re.findall(r'(?:"|//)([a-z]+):\d{4}', file.read_text())}
    assert hosts == services.keys() - {"kafka", "feed", "grafana"}


def test_grafana_is_given_the_dashboards(services):
    provisioning = yaml.safe_load((DEPLOY / "grafana/provisioning/dashboards/streameval.yml").read_text())
    mounts = {volume["target"]: Path(volume["source"]) for volume in services["grafana"]["volumes"]}
    assert (mounts[provisioning["providers"][0]["options"]["path"]] / "overview.json").exists()


def test_the_image_has_all_that_the_wheel_is_built_from():
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {"pyproject.toml", project["project"]["readme"], *wheel["packages"], *wheel["force-include"]}
    copied = {name for line in re.findall(r"^COPY (\w.*) \S+$", DOCKERFILE, re.M) for name in line.split()}
    assert (
        needed == copied == set(re.findall(r"^!(.+)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.M))
    )


def test_the_pod_keeps_its_state_on_the_volume_and_is_probed_where_it_listens(tmp_path):
    manifests = yaml.safe_load_all((DEPLOY / "kubernetes" / "streameval.yml").read_text())
    kinds = {each["kind"]: each for each in manifests}
    (tmp_path / "settings.toml").write_text(kinds["ConfigMap"]["data"]["streameval.toml"])
    settings, workload = load(tmp_path / "settings.toml", None), kinds["StatefulSet"]["spec"]
    pod = workload["template"]["spec"]
    [container], [claim] = pod["containers"], workload["volumeClaimTemplates"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    assert Path(settings.state).is_relative_to(mounts[claim["metadata"]["name"]])
    [secret] = [volume for volume in pod["volumes"] if "secret" in volume]
    files = {f"{mounts[secret['name']]}/{item['path']}" for item in secret["secret"]["items"]}
    assert files == {settings.security.ca_file, settings.security.password_file}
    assert settings.page_listen.startswith("127.0.0.1:")
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert settings.listen == f"0.0.0.0:{ports[container[probe]['httpGet']['port']]}"
    assert pod["securityContext"]["runAsUser"] == int(re.search(r"^USER (\d+)", DOCKERFILE, re.M)[1]) != 0
