"""A process for each role, with standbys. One that ends by itself is replaced, and is a finding."""

from contextlib import suppress

from tests.servers.processes import wait_for

_PATIENCE = 600
_MOST_FAILURES = 10


class Cluster:
    def __init__(self, evaluation, settings, broker, feed):
        self.evaluation, self.settings, self.broker, self.feed = evaluation, settings, broker, feed
        self.state = evaluation.directory / settings.state / settings.name
        self.running = {"ingest": [], "evaluate": [], "export": []}
        self.damaged, self.failures = set(), []
        for role in ("ingest", "evaluate", "export", "ingest", "evaluate"):
            self.start(role)

    @property
    def export(self):
        return self.running["export"][0]

    def start(self, role):
        self.running[role].append(self.evaluation.serve("--role", role))
        return self.running[role][-1]

    def replace(self, role, server):
        """`kill -9`, and what a supervisor then does."""
        self.running[role].remove(server)
        server.kill()
        self.start(role)

    def wait_for(self, condition, what, **options):
        def check():
            for role, servers in self.running.items():
                for server in [each for each in servers if each.child.poll() is not None]:
                    self.failures.append(f"{role} ended with {server.child.returncode}:\n{server.log()}")
                    assert len(self.failures) < _MOST_FAILURES, "\n".join(self.failures)
                    self.replace(role, server)
            return condition()

        def state():
            logs = (f"--- {server.log_file}\n{server.log()[-1500:]}" for server in self._servers())
            return "\n".join([what, *logs])

        return wait_for(check, state, **{"seconds": _PATIENCE, "interval": 0.25} | options)

    def at_work(self, role, rng):
        """A process that has work of this role, and is no standby."""
        has_work = {
            "ingest": lambda server: server.value("streameval_ingest_active"),
            "evaluate": lanes_of,
            "export": lambda server: True,
        }[role]
        return rng.choice(
            self.wait_for(lambda: list(filter(has_work, self.running[role])), f"{role} to work")
        )

    def wait_until_ready(self, *roles):
        def are_ready():
            return all(each.get("/readyz")[0] == 200 for role in roles for each in self.running[role])

        self.wait_for(are_ready, "/readyz", interval=0.4)

    def wait_for_new_events(self):
        """Until the figures count an event that has yet to be sent."""
        sent = self.feed.sent
        self.feed.hurry()
        self.wait_for(lambda: self.export.accepted() > sent, f"more than {sent} events")

    def checkpoints(self, lane):
        """Those that no fault has damaged, the newest last. A lane may write a damaged one's name anew."""
        whole = []
        for path in sorted(self.state.glob(f"*.lane-{lane}.*.npz")):
            with suppress(FileNotFoundError):
                whole += [] if (path, path.stat().st_mtime_ns) in self.damaged else [path]
        return whole

    def _servers(self):
        return [server for servers in self.running.values() for server in servers]


def lanes_of(worker):
    return sorted(int(each.labels["lane"]) for each in worker.samples("streameval_evaluate_lag_records"))
