import json
import select
import signal
import socket
import socketserver
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import dask.config
import pytest

from benchmarks.dask_cluster import Cluster
from benchmarks.scripted_provider import Say, ScriptedProvider
from ousast.sandbox.cluster.pool import Pool
from ousast.sandbox.cluster.remote import RemoteSandbox
from ousast.sandbox.job import Job, KillReason, Limits
from ousast.storage import digest

SAMPLE = Path(__file__).parents[2] / "benchmarks/targets/sample-c"
KEY = "sk-canary-0123456789abcdef"


@contextmanager
def wiretap(address):
    """A relay to the scheduler, and all that was sent through it."""
    sent = {}

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            heard = sent[self] = bytearray()
            with suppress(OSError), socket.create_connection(("127.0.0.1", address.rpartition(":")[2])) as far:
                while chunk := (near := select.select([self.request, far], [], [])[0][0]).recv(1 << 20):
                    if near is self.request:
                        heard += chunk
                    (far if near is self.request else self.request).sendall(chunk)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}", sent.values()
        finally:
            server.shutdown()


@contextmanager
def sandbox_on(cluster, folder):
    with closing(Pool(cluster.address, isolated=True)) as pool:
        pool.check()
        pool.watch((said := []).append)
        yield RemoteSandbox(folder / "jobs", pool), pool, said


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    """The coordinator's folder."""
    return tmp_path_factory.mktemp("ours")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, ours):
    with closing(Cluster(tmp_path_factory.mktemp("cluster"), hidden=[ours])) as cluster:
        cluster.start_scheduler()
        cluster.start_workers("only", threads=2)
        yield cluster


@pytest.fixture
def own_cluster(user, tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("cluster"), hidden=[user.folder])) as cluster:
        yield cluster


@pytest.mark.usefixtures("all_cores")
def test_an_audit_on_two_workers_outlives_one_and_sends_each_the_build_once_and_no_key(user, own_cluster):
    source = user.tree({path.name: path.read_bytes() for path in SAMPLE.iterdir()})
    own_cluster.start_scheduler()
    doomed, _ = own_cluster.start_workers("doomed", "steady")
    progress = user.folder / "progress"
    stints = {"doomed": set(), "steady": set()}

    def is_fuzzing(worker):
        with suppress(OSError):
            stints[worker].update(now := set(own_cluster.folder.glob(f"{worker}/*/*/ousast/jobs/*/crashes")))
            return bool(now)

    def both_have_finished_a_job():
        """A worker with one thread gets its second job only after the coordinator has counted its first."""
        is_fuzzing("steady")
        return is_fuzzing("doomed") and all(len(seen) > 1 for seen in stints.values())

    def both_were_sent_one_binary():
        """Until then, each worker may have had a harness of its own."""
        names = [digest(path.read_bytes()) for path in user.workspace.glob("output/*/builds/*/fuzzing/binaries/*")]
        return any(len(list(own_cluster.folder.glob(f"*/*/*/ousast/store/{name}"))) == 2 for name in names)

    with (
        wiretap(own_cluster.address) as (address, sent),
        ScriptedProvider(lambda _: Say("Nothing."), key=KEY) as provider,
        progress.open("w") as log,
        user.start(
            *user.hire(provider),
            "--target",
            source,
            "--cluster",
            address,
            "--json",
            env={"SCRIPTED_KEY": KEY},
            stderr=log,
        ) as audit,
    ):
        user.wait_for(
            lambda: audit.poll() is not None or (both_have_finished_a_job() and "Found" in progress.read_text())
        )
        own_cluster.kill(doomed)
        user.wait_for(lambda: "Workers in the cluster: 1" in progress.read_text() and is_fuzzing("steady"), 60)
        user.wait_for(both_were_sent_one_binary)
        audit.send_signal(signal.SIGINT)
        result = json.loads(audit.communicate(timeout=60)[0])

    assert "Traceback" not in progress.read_text()
    assert len(result["cluster"]["jobs"]) == 2
    assert result["cluster"]["lost"] <= 1
    assert user.reproduce(result["findings"][0]["bundle"], source).returncode == 1
    assert any(user.workspace.glob("output/*/corpus/by-harness/*/*"))
    binaries = [path.read_bytes() for path in user.workspace.glob("output/*/builds/*/fuzzing/binaries/*")]
    assert max(sum(heard.count(binary) for heard in sent) for binary in binaries) == 2
    assert not [heard for heard in sent if KEY.encode() in heard or bytes(user.folder) in heard]
    user.wait_for(lambda: not any(own_cluster.folder.glob("steady/*/*/ousast/jobs/*")), 10)


def test_a_job_gets_its_inputs_and_brings_back_its_regular_files(cluster, ours):
    (corpus := ours / "corpus").mkdir()
    (empty := ours / "empty").mkdir()
    (corpus / "one").write_bytes(b"1" * 1000)
    script = "mkdir new && cat corpus/* given >new/all; ln -s /etc/hostname link; touch corpus/x; ls -d empty/; exit 7"
    job = Job(["sh", "-c", script], {"corpus": corpus, "empty": empty}, {"given": b"!"})
    with sandbox_on(cluster, ours) as (sandbox, pool, _):
        with sandbox.run(job) as result:
            assert (result.status, result.read("new/all"), result.read("link")) == (7, b"1" * 1000 + b"!", None)
            assert "Read-only file system" in result.output
            assert result.output.endswith("empty/\n")
        (corpus / "two").write_bytes(b"22")
        with sandbox.run(job) as result:
            assert result.read("new/all").endswith(b"122!")
        (corpus / "one").write_bytes(b"333")
        with sandbox.run(job) as result:
            assert result.read("new/all") == b"33322!"
        with sandbox.run(Job(["sleep", "60"], limits=Limits(seconds=0.1))) as result:
            assert result.stopped is KillReason.TIME
        with sandbox.run(Job(["true"], programs=["/bin/true"])) as result:
            assert result.ok
    assert (pool.tally.jobs.total(), pool.tally.bytes_sent) == (4, 1000 + 2 + 3)


def test_a_cancelled_job_hands_in_what_it_has(cluster, ours, user):
    def stint():
        with sandbox.run(Job(["sh", "-c", "echo found >so-far; sleep 60"]), salvage=True) as result:
            return result.stopped, result.read("so-far")

    with sandbox_on(cluster, ours) as (sandbox, _, _), ThreadPoolExecutor() as threads:
        ended = threads.submit(stint)
        user.wait_for(lambda: any(path.stat().st_size for path in cluster.folder.glob("only/*/*/ousast/jobs/*/so-far")))
        sandbox.cancel()
        assert ended.result() == (KillReason.CANCELLED, b"found\n")


def test_a_worker_that_lacks_a_library_is_left_out(cluster, ours):
    build = "echo 'int f(){}' >f.c; echo 'int f(); int main(){f();}' >m.c; cc -shared -o libf.so f.c; cc m.c -L. -lf"
    subprocess.run(build, shell=True, cwd=ours, check=True)
    with sandbox_on(cluster, ours) as (sandbox, pool, said), sandbox.run(Job(["./x"], {"x": ours / "a.out"})):
        assert "it cannot load what was built here" in said[1]
        assert not pool.tally.jobs


def test_this_machine_stands_in_until_a_lost_scheduler_is_back(own_cluster, user):
    def works():
        with sandbox.run(Job(["true"])) as result:
            return result.ok

    scheduler = own_cluster.start_scheduler()
    with sandbox_on(own_cluster, user.folder) as (sandbox, pool, said):
        own_cluster.kill(scheduler)
        user.wait_for(lambda: "does not answer" in said[-1])
        assert works()
        own_cluster.start_scheduler()
        own_cluster.start_workers("late", threads=5)
        user.wait_for(lambda: sandbox.width() == 5)
        assert works()
    assert pool.tally.jobs.total() == 1


def certified(folder):
    """Dask's settings for a new authority, and for one certificate that it signed."""
    folder.mkdir()
    new = "openssl req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    script = f"""{new} -subj /CN=authority -keyout ca.key -out ca.pem
        {new} -subj /CN=member -keyout member.key -out member.pem -CA ca.pem -CAkey ca.key"""
    subprocess.run(script, shell=True, cwd=folder, check=True, capture_output=True)
    files = {"CA_FILE": "ca.pem"}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        files |= {f"{role}__CERT": "member.pem", f"{role}__KEY": "member.key"}
    return {f"DASK_DISTRIBUTED__COMM__TLS__{key}": str(folder / name) for key, name in files.items()}


def test_tls_is_mutual(user, tmp_path):
    member, stranger = certified(tmp_path / "member"), certified(tmp_path / "stranger")
    with closing(Cluster(tmp_path / "cluster", [user.workspace], member)) as cluster:
        cluster.start_scheduler()
        cluster.start_workers("only")
        with (
            dask.config.set({name[5:].lower().replace("__", "."): path for name, path in member.items()}),
            sandbox_on(cluster, user.workspace) as (sandbox, pool, _),
            sandbox.run(Job(["true"])),
        ):
            assert next(iter(pool.tally.jobs)).startswith("tls://")
        audit = ("audit", "--target", SAMPLE, "--cluster", cluster.address)
        assert "needs certificates" in user.run(*audit, status=2).stderr
        impostor = member | {key: path for key, path in stranger.items() if "CLIENT" in key}
        assert "cannot be reached" in user.run(*audit, env=impostor, status=3).stderr


@pytest.mark.parametrize(
    ("address", "complaint"), [("farm.invalid:8786", "needs mutual TLS"), ("127.0.0.1", "not a scheduler's address")]
)
def test_an_unsafe_or_partial_address_is_refused(user, address, complaint):
    assert complaint in user.run("audit", "--target", SAMPLE, "--cluster", address, status=2).stderr
