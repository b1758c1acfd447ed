"""Where the collector's jobs and hosts in maintenance come from: its API, Slurm and Kubernetes."""

import json
import time
from typing import Any

from .schedulers import JobsTest, SchedulerTest

AWKWARD_NAME = "a|b\n9|9|RUNNING|1|n4|root|%j $(true) \x1b[0m"


class Slurm(SchedulerTest):
    def submit(self, *flags: str) -> str:
        return self.call([*self.slurm, "sbatch", "--parsable", f"--chdir={self.directory}",
                          "--mem=0", *flags, "--wrap=exec sleep 60"])

    def test_jobs_of_every_kind_are_followed_from_start_to_end(self) -> None:
        self.start_slurm()
        began = time.time()
        plain = self.submit("--nodelist=n[1-3]", "--nodes=3", f"--job-name={AWKWARD_NAME}")
        hidden = self.submit("--nodelist=n1", "--partition=secret")
        array = self.submit("--nodelist=n1", "--array=1-3%2")
        mixed = self.submit("--nodelist=n1", "--job-name=mixed", ":", "--nodelist=n4")
        self.submit("--hold")
        self.follow(slurm={"command": [*self.slurm, "squeue"], "interval_seconds": 1})

        jobs = self.await_running(plain, hidden, f"{array}_1", f"{array}_2", mixed)
        self.assertEqual(jobs[plain]["hosts"], ["n1", "n2", "n3"])
        self.assertEqual(jobs[plain]["name"], "a|b?9|9|RUNNING|1|n4|root|%j $(true) ?[0m")
        self.assertEqual((jobs[plain]["user"], jobs[plain]["source"]), ("nobody", "slurm"))
        self.assertAlmostEqual(int(jobs[plain]["started_us"]) / 1e6, began, delta=10)
        details = self.call([*self.slurm, "scontrol", "show", "job", f"{array}_1"])
        self.assertEqual(jobs[f"{array}_1"]["aliases"], [details.split()[0].removeprefix("JobId=")])
        self.assertEqual((jobs[mixed]["name"], jobs[mixed]["hosts"]), ("mixed", ["n1", "n4"]))
        self.assertIn(str(int(mixed) + 1), jobs[mixed]["aliases"])
        self.assertEqual(self.metric("scheduler_up"), {"slurm": 1})
        self.assertEqual(self.metric("jobs"), {"api": 0, "slurm": 5})

        self.call([*self.slurm, "scontrol", "suspend", hidden])
        self.call([*self.slurm, "scontrol", "requeuehold", f"{array}_1"])
        self.call([*self.slurm, "scancel", f"{array}_3", plain])
        # Its other nodes never answer, so it stays in the queue.
        self.assertEqual(self.call([*self.slurm, "squeue", "-hj", plain, "-o%T"]), "COMPLETING")
        jobs = self.await_running(hidden, f"{array}_2", mixed)
        self.assertEqual([name for name, job in jobs.items() if job["suspended"]], [hidden])
        self.assertEqual([job["hosts"] for job in self.records("job") if job["id"] == plain],
                         [["n1", "n2", "n3"]] * 2)

        self.call([*self.slurm, "scontrol", "shutdown", "slurmctld"])
        self.eventually("a problem", lambda: "Unable to contact slurm" in self.problems())
        self.assertEqual(self.running(), jobs)
        self.assertEqual(self.metric("scheduler_up"), {"slurm": 0})

        self.stop_collector()
        self.follow()
        self.await_running()

    def scontrol(self, *arguments: str) -> None:
        self.call([*self.slurm, "scontrol", *arguments])

    def set_node(self, node: str, state: str, reason: str) -> None:
        self.scontrol("update", f"NodeName={node}", f"State={state}", f"Reason={reason}")

    def test_hosts_in_maintenance_are_told_from_busy_and_faulty_ones(self) -> None:
        self.start_slurm()
        job = self.submit("--nodelist=n1")
        settings = {"command": [*self.slurm, "squeue", "--user=nobody"], "interval_seconds": 1,
                    "fault_reasons": ["gpu-check:"]}
        self.eventually("the job to run", lambda: self.call(
            [*self.slurm, "squeue", "-hj", job, "-o%T"]) == "RUNNING")
        self.set_node("n[1-2]", "DRAIN", AWKWARD_NAME)
        self.set_node("n3", "DRAIN", "fabricscope: incident 7")
        self.set_node("n4", "DOWN", "Not responding")
        self.follow(slurm=settings)
        drained = "drained by nobody: a|b?9|9|RUNNING|1|n4|root|%j $(true) ?[0m"
        self.await_maintained(n2=drained)

        self.call([*self.slurm, "scancel", job])
        self.set_node("n3", "DRAIN", "gpu-check: Xid 79")
        self.set_node("n4", "DOWN", "new DIMMs")
        self.await_maintained(n1=drained, n2=drained, n4="set down by nobody: new DIMMs")
        self.assertEqual(self.metric("maintenance_hosts"), {"slurm": 3})

        self.scontrol("update", "NodeName=n[1-2]", "State=UNDRAIN")
        self.scontrol("create", "reservation", "StartTime=now", "Duration=10", "Users=nobody",
                      "Flags=MAINT", "Nodes=n2")
        self.scontrol("reboot", "reason=kernel", "n4")
        last = {"n2": "in a maintenance reservation", "n4": "rebooting: kernel"}
        self.await_maintained(**last)

        self.stop_collector()
        self.follow(slurm={**settings, "maintenance_command": ["false"]})
        self.eventually("a problem", lambda: "jobs.slurm.maintenance_command" in self.problems())
        self.assertEqual(self.maintained()[-2:], [last, last])
        self.assertNotIn({}, self.maintained())
        self.assertEqual(self.metric("scheduler_up"), {"slurm": 1})
        self.assertEqual(self.metric("maintenance_up"), {"slurm": 0})

        self.stop_collector()
        self.follow(slurm={**settings, "maintenance": False})
        self.await_maintained()
        self.assertEqual(self.problems(), "")


def pod(name: str, node: str, labels: dict[str, str] | None = None,
        owner: tuple[str, str] | None = None, namespace: str = "ml") -> dict[str, Any]:
    owners: list[dict[str, Any]] = [
        {"apiVersion": "v1", "kind": "OtherJob", "name": "bystander", "uid": "1"}]
    if owner:
        owners.append({"apiVersion": "batch/v1", "kind": owner[0], "name": owner[1], "uid": "2",
                       "controller": True})
    return {"apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "namespace": namespace, "labels": labels or {},
                         "ownerReferences": owners},
            "spec": {"nodeName": node, "containers": [{"name": "main", "image": "none"}]}}


class Kubernetes(SchedulerTest):
    def admin(self, *arguments: str, body: Any = None) -> str:
        return self.call([*self.kubectl("admin"), *arguments], json.dumps(body))

    def allow(self, kind: str) -> None:
        self.admin("create", "clusterrole", kind, "--verb=list", f"--resource={kind}")
        self.admin("create", "clusterrolebinding", kind, f"--clusterrole={kind}", "--user=reader")

    def set_phase(self, made: dict[str, Any], phase: str) -> None:
        """What a kubelet would do."""
        path = "/api/v1/namespaces/{namespace}/pods/{name}/status".format(**made["metadata"])
        self.admin("replace", f"--raw={path}", "--filename=-",
                   body={**made, "status": {"phase": phase}})

    def test_pods_are_grouped_into_jobs(self) -> None:
        self.start_kubernetes()
        jobset = {"jobset.sigs.k8s.io/jobset-name": "llm"}
        pods = [
            pod("llm-a", "n1", jobset, ("Job", "llm-leader")),
            pod("llm-b", "n2", jobset, ("Job", "llm-workers")),
            pod("twin", "n3", jobset, namespace="other"),
            pod("torch", "n1", {"training.kubeflow.org/job-name": "torch"}, ("PyTorchJob", "x")),
            pod("batch", "n2", owner=("Job", "a\tb\nc")),
            pod("ours", "n3", {"example.org/run": "ours", "ray.io/cluster": "ray"}),
            pod("daemon", "n1", owner=("DaemonSet", "agent")),
        ]
        waiting = pod("waiting", "n4", jobset)
        spaces = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
                  for name in ("ml", "other")]
        uids = self.admin(
            "create", "--validate=false", "--filename=-", "--output=jsonpath={.metadata.uid} ",
            body={"apiVersion": "v1", "kind": "List", "items": [*spaces, *pods, waiting]}).split()
        for made in pods:
            self.set_phase(made, "Running")

        self.follow(kubernetes={"command": self.kubectl("reader"), "interval_seconds": 1,
                                "labels": ["example.org/run"], "maintenance": False})
        self.eventually("a refusal", lambda: 'cannot list resource "pods"' in self.problems())
        self.allow("pods")
        jobs = self.await_running("ml/llm", "other/llm", "ml/torch", "ml/a?b?c", "ml/ours")
        self.assertEqual(jobs["ml/llm"]["hosts"], ["n1", "n2"])
        self.assertCountEqual(jobs["ml/llm"]["aliases"], uids[2:4])
        self.assertAlmostEqual(int(jobs["ml/llm"]["started_us"]) / 1e6, time.time(), delta=60)
        self.assertEqual(self.problems(), "")

        self.set_phase(waiting, "Running")
        self.set_phase(pods[3], "Failed")
        # With no kubelet to confirm it, the pod stays listed.
        self.admin("delete", "pod", "batch", "--namespace=ml", "--wait=false")
        jobs = self.await_running("ml/llm", "other/llm", "ml/ours")
        self.assertEqual(jobs["ml/llm"]["hosts"], ["n1", "n2", "n4"])

        self.stop_collector()
        self.follow(kubernetes={"command": self.kubectl("reader"), "namespace": "ml"})
        self.assertEqual(self.await_running("ml/llm", "ml/ray")["ml/llm"], jobs["ml/llm"])

    def test_a_cordoned_host_is_in_maintenance_once_its_jobs_have_left(self) -> None:
        self.start_kubernetes()
        pods = [pod("a", "busy", {"gpu": "yes"}, ("Job", "train"), "default"),
                pod("b", "tainted", {"gpu": "yes"}, ("Job", "train"), "default"),
                pod("agent", "idle", {"gpu": "yes"}, ("DaemonSet", "agent"), "default")]
        nodes: list[dict[str, Any]] = [
            {"metadata": {"name": "busy"}},
            {"metadata": {"name": "idle"}},
            {"metadata": {"name": "quarantined",
                          "annotations": {"quarantineHealthEventIsCordoned": "True"}}},
            {"metadata": {"name": "tainted"},
             "spec": {"taints": [{"key": "example.org/fault", "effect": "NoSchedule"}]}},
            {"metadata": {"name": "dead"},
             "status": {"conditions": [{"type": "Ready", "status": "False"}]}}]
        self.admin("create", "--validate=false", "--filename=-", body={
            "apiVersion": "v1", "kind": "List",
            "items": [*pods, *({"apiVersion": "v1", "kind": "Node", **it} for it in nodes)]})
        for made in pods:
            self.set_phase(made, "Running")
        self.admin("cordon", "busy", "idle", "quarantined")
        self.allow("pods")

        self.follow(kubernetes={"command": [*self.kubectl("reader"), "--selector=gpu=yes"],
                                "interval_seconds": 1})
        self.eventually("a refusal", lambda: 'cannot list resource "nodes"' in self.problems())
        self.assertRegex(self.problems(), r"\Acannot tell .* in maintenance: .*list nodes.*\Z")
        self.assertEqual(list(self.running()), ["default/train"])
        self.assertEqual(self.maintained(), [])
        self.allow("nodes")
        self.await_maintained(idle="cordoned")
        self.assertEqual(self.problems(), "")

        self.admin("uncordon", "idle")
        self.admin("delete", "pod", "a", "--wait=false")
        self.await_maintained(busy="cordoned")
        self.assertEqual(self.running()["default/train"]["hosts"], ["busy", "tainted"])


class Api(JobsTest):
    def post(self, path: str, **body: Any) -> tuple[int, Any]:
        status, text = self.collector.request("POST", path, json.dumps(body).encode(),
                                              {"Content-Type": "application/json"})
        return status, json.loads(text)

    def test_a_declared_job_is_stored_before_the_reply(self) -> None:
        self.follow()
        status, reply = self.post("/v1/jobs", id="run-1", hosts=["gpu-[01-02]"], user="ada")
        self.assertEqual((status, reply["hosts"]), (200, ["gpu-01", "gpu-02"]))
        self.collector.process.kill()
        self.collector.process.wait()
        self.follow()
        self.assertEqual(self.metric("jobs"), {"api": 1})
        self.assertEqual(self.post("/v1/job-reports", agent="gpu-01", problems=["none"])[0], 200)
        self.assertEqual(self.records("job_report")[0]["report"]["problems"], ["none"])
        self.assertEqual(self.post("/v1/jobs", id="run-1", ended=True)[0], 200)
        self.assertEqual(self.running(), {})

        mistakes: list[tuple[str, dict[str, Any], int, str]] = [
            ("/v1/jobs", {"hosts": ["a"]}, 400, "it has no id"),
            ("/v1/jobs", {"id": "a", "nodes": ["a"]}, 400, "nodes"),
            ("/v1/jobs", {"id": "a", "hosts": ["a[2-1]"]}, 400, "runs backwards"),
            ("/v1/jobs", {"id": "a", "ended": True}, 409, "no job a"),
            ("/v1/job-reports", {"agent": "a", "at_us": -1}, 400, "times are impossible")]
        for path, body, status, cause in mistakes:
            with self.subTest(cause):
                refused, reply = self.post(path, **body)
                self.assertEqual(refused, status)
                self.assertIn(cause, reply["error"])

    def test_an_analyzer_learns_of_a_job_from_before_both_restarted(self) -> None:
        self.follow()
        self.assertEqual(self.post("/v1/jobs", id="old", hosts=["gpu-[01-02]"])[0], 200)
        for _ in range(2):
            analyzer = self.start("analyzer", collector_url=self.collector.url)
            self.eventually("the job", lambda: '"old"' in analyzer.request("GET", "/v1/jobs")[1])
            analyzer.process.terminate()
            analyzer.process.wait()
            self.stop_collector()
            self.follow()

    def test_both_routes_need_the_token(self) -> None:
        config = self.write("guarded.yaml", f"token_file: {self.write('token', 's' * 32)}")
        self.collector = self.start("collector", "--config", config)
        self.assertEqual(self.post("/v1/jobs", id="a", hosts=["a"])[0], 401)
        self.assertEqual(self.post("/v1/job-reports", agent="a")[0], 401)

    def test_a_scheduler_that_hangs_holds_nothing_up(self) -> None:
        hanging = ["sh", "-c", "sleep 30"]
        self.follow(slurm={"command": hanging, "timeout_seconds": 1},
                    kubernetes={"command": hanging, "timeout_seconds": 30})
        self.assertEqual(self.post("/v1/jobs", id="a", hosts=["a"])[0], 200)
        self.eventually("a problem", lambda: "slurm: sh did not finish in 1 s" in self.problems())
        self.stop_collector()

    def test_mistakes_in_the_config_are_named(self) -> None:
        for text, cause in [("{slrum: {}}", "did you mean 'slurm'"),
                            ("{slurm: {command: []}}", "must name a program"),
                            ("{slurm: {maintenance_command: []}}", "'maintenance_command' must"),
                            ("{slurm: {fault_reasons: ['']}}", "a reason is empty"),
                            ("{kubernetes: {labels: ['a}']}}", "'a}' is not a name")]:
            outcome = self.run_program("fabricscope-collector", "--check-config", "--config",
                                       self.write("bad.yaml", f"jobs: {text}"))
            self.assertEqual(outcome.returncode, 2)
            self.assertIn(cause, outcome.stderr)
