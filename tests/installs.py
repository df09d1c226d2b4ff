"""Installs the package as users do, and runs it far from the checkout:  python -m tests.installs PYTHON...

Each Python gets a wheel of the working tree and an install from the git URL of its last commit. Under root
the commands run as nobody, who must be able to read that Python. It takes some minutes, and a package index.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from streameval.sources.simulator import Shop
from tests.servers.evaluation import Evaluation, Server
from tests.servers.kafka import any_broker
from tests.servers.processes import free_ports

ROOT = Path(__file__).parents[1]
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}
# With where the kernels must end up. The last leaves them in the install, so it comes last.
SETUPS = {"read-only": "home/.cache", "read-only, no home": "tmp", "writable": "../venv"}
# Compiling every default model takes most of the time, so each install does that in one set-up.
FULL_RUN = {"wheel": "read-only, no home", "git": "read-only"}


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=1200, check=False, **options)
    if result.returncode:
        sys.exit(f"exit {result.returncode} from {' '.join(map(str, command))}\n{result.stderr}")
    return result


def check(directory, setup, brokers, full):
    """`directory` holds the install, as venv."""
    place = Path(tempfile.mkdtemp(dir=directory))
    for name in ("work", "tmp", *["home"] * ("no home" not in setup)):
        (place / name).mkdir()
        (place / name).chmod(0o777)
    place.chmod(0o555)
    run("chmod", "-R", "a+w" if setup == "writable" else "a-w,a+rX", directory / "venv")
    environment = {"HOME": place / "home", "TMPDIR": place / "tmp", "PATH": os.defpath}
    options = {"cwd": place / "work", "env": environment, **NOBODY}
    streameval = directory / "venv" / "bin" / "streameval"

    log = Shop(100, 60).log(3000)
    log.write_csv(place / "work" / "ratings.csv")
    light = [] if full else ["--model", "baseline", "--set", "metrics=[mae]", "--set", "detectors=false"]
    evaluate = [streameval, "evaluate", "ratings.csv", "--json", "-", "--html", "report.html", *light]
    first, second = run(*evaluate, **options), run(*evaluate, **options)
    assert "compiling" in first.stderr and "compiling" not in second.stderr, second.stderr
    assert any((place / SETUPS[setup]).rglob("*.nbi")), f"no kernels in {SETUPS[setup]}"
    mae = json.loads(first.stdout)["models"]["baseline"]["mae"]
    assert mae == json.loads(second.stdout)["models"]["baseline"]["mae"]
    if not full:
        return "evaluate twice"

    assert "Warning" not in run(streameval, "demo", **options).stderr
    assert any((place / "work").rglob("streameval-demo*"))
    with Evaluation(brokers, place / "work"):
        address, config = f"127.0.0.1:{free_ports(1)[0]}", ["--config", "settings.toml"]
        run(streameval, "replay", "ratings.csv", *config, **options)
        command = [streameval, "serve", "--listen", address, *config]
        with Server(command, place / "work" / "serve.log", **options) as server:
            server.address = address
            server.wait_for(lambda: server.get("/readyz")[0] == 200, "/readyz", seconds=600)
            assert abs(server.report_after(log.height)["models"]["baseline"]["mae"] - mae) < 1e-9
            assert "streameval_mae{" in server.get("/metrics")[1] and "<svg" in server.get("/")[1]
            assert server.stop() == 0 and "Warning" not in server.log(), server.log()
    return "evaluate twice, demo, replay and serve"


def main(pythons):
    os.umask(0o022)
    os.environ.pop("PYTHONPATH", None)  # Or pip might take the checkout for the install.
    with tempfile.TemporaryDirectory() as name, any_broker(scratch := Path(name)) as brokers:
        scratch.chmod(0o755)
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", scratch, ROOT)
        sources = {"wheel": next(scratch.glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}
        for number, python in enumerate(pythons):
            version = run(python, "--version").stdout.strip()
            for source, requirement in sources.items():
                directory = scratch / f"{source}-{number}"
                run(python, "-m", "venv", directory / "venv")
                run(directory / "venv" / "bin" / "pip", "install", requirement)
                for setup in SETUPS:
                    ran = check(directory, setup, brokers, full=setup == FULL_RUN[source])
                    print(f"ok  {version}, {source}, {setup}: {ran}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [sys.executable])
