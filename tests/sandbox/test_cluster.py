import json
import os
import select
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import dask.config
import pytest

from benchmarks.dask_cluster import Cluster
from benchmarks.scripted_provider import Say, ScriptedProvider
from ousast.sandbox.cluster.pool import Pool
from ousast.sandbox.cluster.remote import RemoteSandbox
from ousast.sandbox.job import Job, KillReason, Limits, Portable
from ousast.storage import digest
from tests.audit.mixed import BUGS, audit_until_all_are_found

SAMPLE = Path(__file__).parents[2] / "benchmarks/targets/sample-c"
KEY = "sk-canary-0123456789abcdef"
WITH_A_DEPENDENCY = {
    "python": {
        "shop.py": "import os\nfrom helper import ECHO\n\n\ndef show(name):\n    os.system(ECHO + name)\n",
        "picky.py": 'import os, sys\n\nassert "snapshots" not in sys.prefix, "It does not load on a worker."\n\n\n'
        'def list_files(name):\n    os.system("ls " + name)\n',
        f".venv/lib/python3.{sys.version_info.minor}/site-packages/helper.py": 'ECHO = "echo "\n',
    },
    "node": {
        "package.json": '{"name": "shop"}',
        "index.js": 'const { execSync } = require("child_process");\nconst { echo } = require("helper");\n'
        "exports.show = function show(name) {\n  execSync(echo + name);\n};\n",
        "node_modules/helper/index.js": 'exports.echo = "echo ";\n',
    },
}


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


def install_toy(prefix, version):
    """Install an interpreter that runs shell scripts, and tells them which version it is."""
    (program := prefix / "bin/toy").parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo Toy {version} || VERSION={version} sh -c "$1"')
    program.chmod(0o755)
    return program


def portable(command, program, *folders, inputs=None):
    rules = Portable("toy", command[0], ["tree", "built"], ["out"], lambda result: result.ok)
    env = {"DEPENDENCIES": str(folders[0])} if folders else {}
    return Job(command, inputs or {}, {}, env, [str(program)], folders=list(map(str, folders)), portable=rules)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, ours):
    folder = tmp_path_factory.mktemp("cluster")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(install_toy(folder / "toy", "1.2.9").parent), prepend=os.pathsep)
        cluster = Cluster(folder, hidden=[ours])
    with closing(cluster):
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
    turns = {"doomed": set(), "steady": set()}

    def is_fuzzing(worker):
        with suppress(OSError):
            turns[worker].update(now := set(own_cluster.folder.glob(f"{worker}/*/*/ousast/jobs/*/crashes")))
            return bool(now)

    def both_have_finished_a_job():
        """A worker with one thread gets its second job only after the coordinator has counted its first."""
        is_fuzzing("steady")
        return is_fuzzing("doomed") and all(len(seen) > 1 for seen in turns.values())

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


def test_an_audit_fuzzes_c_and_go_and_proves_python_on_a_worker(user, own_cluster):
    own_cluster.start_scheduler()
    own_cluster.start_workers("only", threads=2)
    outcome = audit_until_all_are_found(user, "--cluster", own_cluster.address)
    assert {(one["file"], one["status"]) for one in outcome["findings"]} == {(file, "confirmed") for file in BUGS}
    assert outcome["cluster"]["by_runner"].keys() == {"native", "python", "go"}


@pytest.mark.parametrize(("language", "dependencies"), [("python", ".venv"), ("node", "node_modules")])
def test_a_worker_searches_code_that_needs_its_dependencies(user, own_cluster, language, dependencies):
    tree = user.tree(WITH_A_DEPENDENCY[language])
    if language == "python":
        venv.create(tree / dependencies, symlinks=True)
    user.run("search", "show", "--target", tree)
    own_cluster.start_scheduler()
    own_cluster.start_workers("only")
    with user.settings(f'[runner]\nenvironment = "{dependencies}"\n'):
        outcome = user.json("audit", "--cluster", own_cluster.address)
    confirmed = {one["file"] for one in outcome["findings"] if one["status"] == "confirmed"}
    assert confirmed == ({"shop.py", "picky.py"} if language == "python" else {"index.js"})
    assert (list(outcome["cluster"]["by_runner"]), outcome["cluster"]["lost"]) == ([language], 0)
    assert any(own_cluster.folder.glob(f"only/*/*/ousast/snapshots/*/{dependencies}/**/helper*"))


def test_a_portable_job_gets_the_workers_interpreter_and_a_true_copy_of_its_folders(cluster, ours):
    home, toy = ours / "copied", install_toy(ours / "toy-1.2", "1.2.3")
    script = """mkdir -p tree/empty built modules && echo hidden >secret && echo 42 >modules/a
        echo 'echo ran' >tree/tool && chmod 750 tree/tool && touch -d @1000 tree/tool
        ln -s ../tree built/package && ln -s "$PWD/secret" tree/leak && ln -s "$PWD/modules/a" modules/alias"""
    home.mkdir()
    subprocess.run(script, shell=True, cwd=home, check=True)
    script = """echo $VERSION; built/package/tool; stat -c '%a %Y' tree/tool; ls -d tree/empty
        cat "$DEPENDENCIES/alias" tree/leak 2>/dev/null
        mkdir -p out/empty; cp tree/tool out; ln -s /etc/hostname out/link; touch unwanted"""
    job = portable(["toy", script], toy, home / "modules", inputs={"tree": home / "tree", "built": home / "built"})
    with sandbox_on(cluster, ours) as (sandbox, pool, _):
        for _ in range(2):
            with sandbox.run(job) as result:
                assert result.output.split() == ["1.2.9", "ran", "750", "1000", "tree/empty", "42"]
                left = {str(path.relative_to(result.folder)) for path in result.folder.rglob("*")}
                assert left == {"out", "out/empty", "out/tool"}
                assert os.access(result.folder / "out/tool", os.X_OK)
    assert (pool.tally.by_runner, pool.tally.bytes_sent) == ({"toy": 2}, len("echo ran\n42\n"))


def run_twice_here(cluster, ours, job):
    """Return the job's output, and the one thing that the user was told about it."""
    with sandbox_on(cluster, ours) as (sandbox, pool, said):
        for _ in range(2):
            with sandbox.run(job) as result:
                assert (result.ok, result.worker) == (True, "")
        with sandbox.run(Job(["true"])) as other:
            assert other.worker
    assert pool.tally.by_runner == {"native": 1}
    (news,) = said[1:]
    return result.output.strip(), news


def test_a_job_runs_here_if_no_worker_has_its_interpreter(cluster, ours):
    output, news = run_twice_here(cluster, ours, portable(["toy", "echo $VERSION"], install_toy(ours / "new", "1.3.0")))
    assert output == "1.3.0"
    assert "gets no toy jobs: it has no `toy` of version 1.3" in news


def test_a_job_that_fails_only_on_a_worker_runs_here(cluster, ours):
    job = portable(["toy", "[ $VERSION = 1.2.0 ]"], install_toy(ours / "old", "1.2.0"))
    assert "works on this machine failed there" in run_twice_here(cluster, ours, job)[1]


def test_a_job_runs_here_if_its_files_are_too_large(cluster, ours):
    (large := ours / "large").mkdir()
    subprocess.run(["truncate", "-s", "600M", large / "sparse"], check=True)
    job = portable(["toy", "true"], install_toy(ours / "any", "1.2.0"), large)
    assert "holds a file of more than 512 MB" in run_twice_here(cluster, ours, job)[1]


def test_a_worker_sets_up_no_interpreter_behind_a_link(cluster, ours):
    install_toy(linked := ours / "linked", "1.2.0").parent.rename(linked / "real")
    (linked / "bin").symlink_to("real")
    (linked / "pyvenv.cfg").touch()
    job = portable(["toy", "true"], linked / "bin/toy", linked)
    assert "'linked/bin' is a link" in run_twice_here(cluster, ours, job)[1]


def test_an_optional_import_does_not_quietly_fail_on_a_worker(cluster, ours):
    venv.create(environment := ours / "venv", symlinks=True)
    (elsewhere := ours / "system/lib").mkdir(parents=True)
    (elsewhere / "optional.py").touch()
    next(environment.glob("lib/*/site-packages")).joinpath("system.pth").write_text(str(elsewhere))
    script = "try:\n import optional\n print('full')\nexcept ImportError:\n print('reduced')"
    job = portable(["python3", "-c", script], environment / "bin/python3", environment)
    # A job sees the `lib` beside each of its programs, as it sees the packages of the system's Python.
    job = job._replace(programs=[*job.programs, str(ours / "system/bin/tool")])
    output, news = run_twice_here(cluster, ours, job)
    assert output == "full"
    assert "its Python lacks the module optional" in news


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
    def turn():
        with sandbox.run(Job(["sh", "-c", "echo found >so-far; sleep 60"]), salvage=True) as result:
            return result.stopped, result.read("so-far")

    with sandbox_on(cluster, ours) as (sandbox, _, _), ThreadPoolExecutor() as threads:
        ended = threads.submit(turn)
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
