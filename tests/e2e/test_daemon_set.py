"""The DaemonSet, as a real API server stores it. No kubelet runs."""

import json
import subprocess
from collections.abc import Sequence
from typing import Any

from .artefacts import CHECKOUT
from .schedulers import SchedulerTest


class DaemonSet(SchedulerTest):
    def spawn(self, name: str, argv: Sequence[str], *rest: Any,
              **options: Any) -> "subprocess.Popen[bytes]":
        # As kubeadm and the managed clusters run it.
        flags = ["--allow-privileged"] if name == "kube-apiserver" else []
        return super().spawn(name, [*argv, *flags], *rest, **options)

    def admin(self, *arguments: str, text: str = "") -> str:
        return self.call([*self.kubectl("admin"), *arguments], text)

    def test_is_accepted_and_claims_no_device(self) -> None:
        self.start_kubernetes()
        namespaced = "v1/namespaces/fabricscope"
        documents = (CHECKOUT / "deploy/kubernetes/agent.yaml").read_text().split("\n---\n")
        stored = []
        for path, document in zip(("/api/v1/namespaces", f"/api/{namespaced}/configmaps",
                                   f"/apis/apps/{namespaced}/daemonsets"), documents, strict=True):
            stored.append(self.create(path, self.as_json(document)))
        _, config_map, daemon_set = stored
        with self.assertRaisesRegex(AssertionError, "unknown field.*hostPid"):
            self.create(path, self.as_json(document.replace("hostPID", "hostPid")))
        template = daemon_set["spec"]["template"]
        # Admission judges pods, not their templates.
        self.create(f"/api/{namespaced}/pods", json.dumps({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"},
            "spec": template["spec"]}))

        pod = template["spec"]
        self.assertTrue(pod["hostNetwork"] and pod["hostPID"])
        self.assertNotIn("resourceClaims", pod)
        version = self.run_program("fabricscope-agent", "--version").stdout.split()[-1]
        for container in (*pod["initContainers"], *pod["containers"]):
            self.assertEqual(container["image"], f"localhost/fabricscope-agent:{version}-1")
            for amounts in container["resources"].values():
                self.assertLessEqual(set(amounts), {"cpu", "memory"})
        self.check_command(pod["containers"][0], config_map["data"]["agent.yaml"])

    def check_command(self, container: dict[str, Any], config: str) -> None:
        """The agent takes the pod's arguments and config, with its mounts in other places."""
        self.run_program("fabricscope", "ca", "init", f"{self.directory}/ca", "--server", "mgmt-01")
        mounts = {it["name"]: it["mountPath"] for it in container["volumeMounts"]}
        self.write("agent.yaml", config.replace(mounts["credentials"], "ca/agent"))
        arguments = [it.replace(mounts["config"], str(self.directory))
                     .replace("$(NODE_NAME)", "gpu-01.example.org") for it in container["args"]]
        outcome = self.run_program("fabricscope-agent", *arguments, "--check-config")
        self.assertEqual(outcome.returncode, 0, outcome.stderr)

    def as_json(self, document: str) -> str:
        return self.admin("annotate", "--local", "--filename=-", "--output=json", "absent-",
                          text=document)

    def create(self, path: str, document: str) -> Any:
        """This kubectl is too old to ask for strict checks, under which a misspelt key fails."""
        return json.loads(self.admin("create", f"--raw={path}?fieldValidation=Strict",
                                     "--filename=-", text=document))
