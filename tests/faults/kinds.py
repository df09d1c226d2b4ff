"""The faults that must change no figure.

Each does its harm and yields. The suite then waits for the figures to move, and the fault clears up.
"""

import resource
import signal
import time
from contextlib import contextmanager

FAULTS = {}
_MOST_WORKERS = 3


def fault(harm):
    FAULTS[harm.__name__] = contextmanager(harm)


def _kill(cluster, rng, role):
    cluster.replace(role, cluster.at_work(role, rng))
    yield


@fault
def kill_ingest(cluster, rng):
    yield from _kill(cluster, rng, "ingest")


@fault
def kill_worker(cluster, rng):
    yield from _kill(cluster, rng, "evaluate")


@fault
def kill_export(cluster, rng):
    yield from _kill(cluster, rng, "export")


@fault
def kill_during_recovery(cluster, rng):
    for _ in range(3):
        time.sleep(rng.uniform(0, 4))
        role = rng.choice(sorted(cluster.running))
        cluster.replace(role, rng.choice(cluster.running[role]))
    yield


@fault
def kill_in_a_checkpoint(cluster, rng):
    def unfinished():
        return set(cluster.state.glob("*.partial"))

    def caught_writing():
        # Only a file that is still unfinished once its writer stands still proves the moment.
        for worker in cluster.running["evaluate"] if unfinished() - abandoned else ():
            worker.child.send_signal(signal.SIGSTOP)
            if worker.open_files() & unfinished():
                return worker
            worker.child.send_signal(signal.SIGCONT)
        return None

    abandoned = unfinished()
    cluster.replace("evaluate", cluster.wait_for(caught_writing, "a checkpoint to begin", interval=0.001))
    yield


def _freeze(cluster, rng, role):
    cluster.wait_until_ready(role)
    frozen = cluster.at_work(role, rng)
    frozen.child.send_signal(signal.SIGSTOP)
    yield
    frozen.child.send_signal(signal.SIGCONT)


@fault
def freeze_ingest(cluster, rng):
    yield from _freeze(cluster, rng, "ingest")


@fault
def freeze_worker(cluster, rng):
    yield from _freeze(cluster, rng, "evaluate")


@fault
def start_worker(cluster, rng):
    cluster.start("evaluate")
    cluster.wait_until_ready("evaluate")
    yield
    if len(workers := cluster.running["evaluate"]) > _MOST_WORKERS:
        assert workers.pop(0).stop() == 0


@fault
def stop_worker(cluster, rng):
    cluster.wait_until_ready("evaluate")
    worker = cluster.at_work("evaluate", rng)
    cluster.running["evaluate"].remove(worker)
    worker.child.terminate()
    yield
    assert worker.child.wait(60) == 0, worker.log()
    if len(cluster.running["evaluate"]) < 2:
        cluster.start("evaluate")


@fault
def restart_broker(cluster, rng):
    def health():
        return ingest.get("/healthz")[1]

    cluster.wait_until_ready(*cluster.running)  # One that starts without a broker says so, and exits.
    ingest = cluster.at_work("ingest", rng)
    cluster.broker.kill()
    cluster.wait_for(lambda: "ingest has made no progress" in health(), "/healthz to fail")
    cluster.broker.start()
    yield
    cluster.wait_for(lambda: health() == "ok\n", "/healthz to pass")


@fault
def full_disk(cluster, rng):
    """A limit on the size of files, which the log is under and a checkpoint over."""

    def limit(size):
        for worker in workers:
            resource.prlimit(worker.child.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def failing():
        return [each for each in workers if each.value("streameval_evaluate_checkpoint_failing")]

    def have_saved():
        series = "streameval_evaluate_checkpoint_timestamp_seconds"
        return not failing() and any((each.value(series) or 0) > freed_at for each in workers)

    cluster.wait_until_ready("evaluate")
    workers = cluster.running["evaluate"]
    limit(max(each.log_file.stat().st_size for each in workers) + 20_000)
    assert "File too large" in cluster.wait_for(failing, "a checkpoint to fail")[0].log()
    yield
    limit(resource.RLIM_INFINITY)
    freed_at = time.time()
    cluster.wait_for(have_saved, "checkpoints to go on")


def _damage(cluster, rng, spoil):
    def noticed():
        told = (each for each in cluster.running["evaluate"] if f"{newest.name} is damaged" in each.log())
        return any(each.value("streameval_evaluate_damaged_checkpoints_total") for each in told)

    lane = rng.randrange(cluster.settings.lanes)
    cluster.wait_for(lambda: len(cluster.checkpoints(lane)) > 1, "two checkpoints")
    # All of them, or a lane that is just moving might be loaded before the damage.
    workers = list(cluster.running["evaluate"])
    for worker in workers:
        worker.kill()
    newest = cluster.checkpoints(lane)[-1]
    newest.write_bytes(spoil(newest.read_bytes()))
    cluster.damaged.add((newest, newest.stat().st_mtime_ns))
    for worker in workers:
        cluster.replace("evaluate", worker)
    yield
    cluster.wait_for(noticed, "the damage to be logged and counted")


@fault
def truncate_checkpoint(cluster, rng):
    yield from _damage(cluster, rng, lambda data: data[: int(rng.random() * len(data))])


@fault
def corrupt_checkpoint(cluster, rng):
    def invert_a_page(data):
        start = int(rng.uniform(0.1, 0.6) * len(data))
        return data[:start] + bytes(255 - each for each in data[start : start + 4096]) + data[start + 4096 :]

    yield from _damage(cluster, rng, invert_a_page)


@fault
def abort_input(cluster, rng):
    cluster.feed.abort(rng.uniform(0, 1.5))
    yield


@fault
def redeliver_input(cluster, rng):
    cluster.feed.redeliver()
    yield


@fault
def redeliver_own_records(cluster, rng):
    """Old batches and old sums come again, as from a mirror that has restarted."""
    evaluation, lane = cluster.evaluation, rng.randrange(cluster.settings.lanes)
    for topic in map(evaluation.topic, ("journal", "sums")):
        for record in evaluation.read(topic, lane, last=5):
            evaluation.send(topic, [record.value], lane, record.key)
    yield


@fault
def hold_a_partition(cluster, rng):
    """It is silent for longer than `idle_after`, and then far behind. Some hold only markers."""
    partition = rng.choice(cluster.feed.partitions[:5])
    cluster.feed.withhold(partition)
    time.sleep(rng.uniform(1.5, 3) * cluster.settings.seconds("idle_after"))
    cluster.feed.release(partition)
    yield
