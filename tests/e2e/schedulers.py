"""A real Slurm and a real Kubernetes API server, each on the loopback of a namespace of its own."""

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fabriclab import Unavailable, namespace_bed, unpacked
from fabriclab.bed import require_tools

from .metrics import by_label
from .poller import PollerTest, lacking
from .programs import Daemon

Job = dict[str, Any]

# Only n1 has a slurmd, which is all that a batch script needs.
SLURM_CONF = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,bf_interval=1
SlurmdParameters=config_overrides
SlurmdTimeout=0
MessageTimeout=2
MailProg=/bin/true
RebootProgram=/bin/true
PluginDir={plugins}
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName=n1 NodeAddr=127.0.0.1 CPUs=16 State=IDLE
NodeName=n[2-4] NodeAddr=127.0.0.1,127.0.0.1,127.0.0.1 Port=[7002-7004] CPUs=16 State=IDLE
PartitionName=open Nodes=ALL Default=YES
PartitionName=secret Nodes=ALL Hidden=YES
"""


def debian_files(name: str, *packages: str) -> Path:
    def unpack(scratch: Path) -> Path:
        require_tools(["apt-get", "dpkg-deb"], "schedulers")
        for package in unpacked.download(list(packages), scratch):
            unpacked.package_tool(["dpkg-deb", "--extract", str(package), "root"], scratch)
        return scratch / "root"

    try:
        return unpacked.cached(name, name, unpack)
    except Unavailable as error:
        lacking(str(error))


class JobsTest(PollerTest):
    """Reads jobs from the evidence log, as an analyzer does."""

    collector: Daemon

    def follow(self, **schedulers: Any) -> None:
        config = self.write("collector.yaml", json.dumps({"jobs": schedulers}))
        self.collector = self.start("collector", "--config", config)

    def stop_collector(self) -> None:
        self.collector.process.terminate()
        self.assertEqual(self.collector.process.wait(10), 0)

    def records(self, kind: str) -> list[Any]:
        log = json.loads(self.collector.request("GET", "/v1/log?after=0")[1])
        return [record[kind] for record in log["records"] if kind in record]

    def running(self) -> dict[str, Job]:
        latest = {job["id"]: job for job in self.records("job")}
        return {name: job for name, job in latest.items() if job["ended_us"] == "0"}

    def await_running(self, *ids: str) -> dict[str, Job]:
        try:
            self.eventually(f"jobs {ids}", lambda: set(self.running()) == set(ids))
        except AssertionError:
            self.fail(f"{list(self.running())} run, not {ids}\n{self.log_of('collector')}")
        return self.running()

    def maintained(self) -> list[dict[str, str]]:
        """Each list that the log holds, as reasons by host."""
        return [{host["name"]: host["reason"] for host in record["hosts"]}
                for record in self.records("maintenance")]

    def await_maintained(self, **reasons: str) -> None:
        try:
            self.eventually("a list", lambda: self.maintained()[-1:] == [reasons])
        except AssertionError:
            self.fail(f"{self.maintained()} do not end in {reasons}\n{self.log_of('collector')}")

    def problems(self) -> str:
        return "\n".join(self.records("tick")[-1]["scheduler_problems"])

    def metric(self, name: str) -> dict[str, float]:
        return by_label(self.collector.request("GET", "/metrics")[1],
                        f"fabricscope_collector_{name}", "source")


class SchedulerTest(JobsTest):
    def isolate(self) -> None:
        """Whatever runs behind `self.inside` ends with the test, and can reach nothing else."""
        try:
            unshare = namespace_bed.check()
        except Unavailable as error:
            lacking(str(error))
        # Slurm resolves no name on a machine whose only address is 127.0.0.1.
        script = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo ready && exec cat"
        holder = self.spawn("namespace", [*unshare, "sh", "-c", script], stdin=subprocess.PIPE,
                            env={"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"})
        self.await_log("namespace", holder, "ready")
        self.inside = namespace_bed.enter_command(holder.pid)

    def call(self, argv: Sequence[str], text: str = "") -> str:
        outcome = subprocess.run(argv, input=text, capture_output=True, text=True, timeout=30)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        return outcome.stdout.strip()

    def start_slurm(self) -> None:
        root = debian_files("slurm", "slurmctld", "slurmd", "slurm-client",
                            "slurm-wlm-basic-plugins")
        plugins, = root.glob("usr/lib/*/slurm-wlm")
        settings = ["env", f"LD_LIBRARY_PATH={plugins}", f"PATH={root}/usr/bin:/usr/bin:/bin",
                    f"SLURM_CONF={self.directory}/slurm.conf"]
        if "not found" in self.call([*settings, "ldd", f"{root}/usr/sbin/slurmstepd-wlm"]):
            lacking("Slurm lacks a library; run `deploy/packages schedulers`")
        self.isolate()
        self.write("slurm.conf", SLURM_CONF.format(user="nobody", plugins=plugins,
                                                   folder=self.directory))
        # As root it would set a job's groups, which a user namespace forbids.
        self.slurm = [*self.inside, "unshare", "--map-user=nobody", "--map-group=nogroup",
                      *settings]
        for folder in ("state", "spool"):
            (self.directory / folder).mkdir()
        controller = self.spawn("slurmctld", [*self.slurm, f"{root}/usr/sbin/slurmctld-wlm", "-Di"])
        self.await_log("slurmctld", controller, "Running as primary controller")
        node = self.spawn("slurmd", [*self.slurm, f"{root}/usr/sbin/slurmd-wlm", "-D", "-N", "n1",
                                     "-d", f"{root}/usr/sbin/slurmstepd-wlm"])
        self.await_log("slurmd", node, "started on")

    def start_kubernetes(self) -> None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        server = cache / "fabricscope/kubernetes-server/bin/kube-apiserver"
        if not server.exists():
            lacking("there is no kube-apiserver; run `deploy/packages schedulers`")
        root = debian_files("etcd-and-kubectl", "etcd-server", "kubernetes-client")
        self.isolate()
        key = str(self.directory / "accounts.key")
        self.call(["openssl", "ecparam", "-genkey", "-name", "prime256v1", "-noout", "-out", key])
        self.spawn("etcd", [*self.inside, f"{root}/usr/bin/etcd",
                            f"--data-dir={self.directory}/etcd",
                            "--listen-client-urls=http://127.0.0.1:2379",
                            "--advertise-client-urls=http://127.0.0.1:2379",
                            "--listen-peer-urls=http://127.0.0.1:2380"])
        api = self.spawn("kube-apiserver", [
            *self.inside, str(server), "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none", "--service-cluster-ip-range=198.18.0.0/24",
            f"--cert-dir={self.directory}/certificates", "--authorization-mode=RBAC",
            "--token-auth-file=" + self.write(
                "tokens.csv", "admin,admin,1,system:masters\nreader,reader,2\n"),
            f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}",
            "--service-account-issuer=test", "--disable-admission-plugins=ServiceAccount"])
        self._kubectl = [
            *self.inside, f"{root}/usr/bin/kubectl", "--kubeconfig=" + self.write("kubeconfig", ""),
            f"--cache-dir={self.directory}/cache", "--server=https://127.0.0.1:6443",
            f"--certificate-authority={self.directory}/certificates/apiserver.crt"]
        ready = [*self.kubectl("admin"), "get", "--raw=/readyz"]
        self.await_log("kube-apiserver", api, "Serving securely")
        self.eventually("kube-apiserver to be ready", lambda: subprocess.run(
            ready, capture_output=True, timeout=30).returncode == 0)

    def kubectl(self, token: str) -> list[str]:
        return [*self._kubectl, f"--token={token}"]
