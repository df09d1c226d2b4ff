import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import psutil


class UnavailableError(Exception):
    """A server cannot be had on this machine. The message says what to install."""


def program(*names):
    """The first of these that is on the PATH."""
    for name in names:
        if shutil.which(name):
            return name
    raise UnavailableError(f"put {' or '.join(names)} on the PATH")


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def wait_for(condition, what, seconds=90, interval=0.05):
    """The first true result of `condition`. `what` may be a function, to describe the state at the end."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what() if callable(what) else what}")
        time.sleep(interval)
    return result


def http_get(url):
    """The status and the text; (None, "") while nothing listens."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except OSError:
        return None, ""


def docker_answers():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except docker.errors.DockerException, OSError:
        return False


class Process:
    """A child whose output goes to a file, and which is gone when its `with` block ends."""

    def __init__(self, command, log_file, **options):
        self.log_file = log_file
        with log_file.open("wb") as log:
            self.child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT, **options
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def log(self):
        return self.log_file.read_text(errors="replace")

    def open_files(self):
        return {Path(file.path) for file in psutil.Process(self.child.pid).open_files()}

    def wait_for(self, condition, what, **options):
        """As `wait_for`, but fails at once, with the log, if the process ends."""

        def check():
            if self.child.poll() is not None:
                raise RuntimeError(f"exit {self.child.returncode} while waiting for {what}:\n{self.log()}")
            return condition()

        return wait_for(check, lambda: f"{what}\n{self.log()}", **options)

    def stop(self):
        self.child.terminate()
        return self.child.wait(60)

    def kill(self):
        self.child.kill()
        self.child.wait()
