"""`fabricscope doctor` on a made-up host, in namespaces with their own network and /dev."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fabriclab import Spec, Unavailable, namespace_bed
from fabriclab.daemons import program

from .programs import ProgramTest
from .sysfs_tree import add_addressed_port, write_files

_CHECKS = ["config", "devices", "gids", "traffic_class", "memory_lock", "reachability", "clock",
           "certificates"]
_COLLECTOR = "127.0.0.1:7410"
_NOBODY = 65534
_TOPOLOGY = """\
version: 1
devices:
  - {name: gpu-01, role: host}
  - {name: gpu-02, role: host}
  - {name: gpu-03, role: host}
  - {name: leaf-0, role: switch}
links:
  - a: {device: gpu-01, port: fab0, address: 198.18.0.0}
    b: {device: leaf-0, port: swp1, address: 198.18.0.1}
  - a: {device: gpu-02, port: fab1, address: 198.18.0.2}
    b: {device: leaf-0, port: swp2, address: 198.18.0.3}
  - a: {device: gpu-03, port: made0}
    b: {device: leaf-0, port: swp3}
"""
_HOST = """
set -e
for name in null urandom; do touch "$0/$name"; mount --bind "/dev/$name" "$0/$name"; done
mount --rbind "$0" /dev
ip link set lo up
ip link add fab0 type veth peer name swp1
ip address add 198.18.0.0/31 dev fab0
ip link set fab0 up
ip link set swp1 up
ip route add 198.18.0.0/16 via 198.18.0.1
until ip link show fab0 | grep -q 'state UP'; do sleep 0.02; done
echo ready
exec cat
"""
# Answers /v1/hello with a time that is off by as many seconds as the agent's name says.
_SKEWED_COLLECTOR = """
import http.server, time
class Hello(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        now = int((time.time() + float(self.path.split("=off")[1])) * 1e6)
        time.sleep(0.01)
        body = bytes([8, *(now >> shift & 127 | 128 for shift in range(0, 49, 7)), now >> 49])
        self.send_response(200)
        self.send_header("Content-Type", "application/x-protobuf")
        self.end_headers()
        self.wfile.write(body)
server = http.server.HTTPServer(("127.0.0.1", 7410), Hello)
print("listens on", flush=True)
server.serve_forever()
"""

Checkup = dict[str, Any]


def _path(name: str = "") -> str:
    return program(Spec(), "fabricscope" + name)


def _locking(kibibytes: int) -> list[str]:
    return ["prlimit", f"--memlock={kibibytes << 10}", "setpriv", "--bounding-set=-ipc_lock",
            "--inh-caps=-ipc_lock"]


class Host(ProgramTest):
    """gpu-01, whose fab0 is up and routed, and has no RDMA device until a test adds one."""

    def setUp(self) -> None:
        super().setUp()
        try:
            unshare = namespace_bed.check()
        except Unavailable as error:
            if os.environ.get("CI") == "true":
                raise
            self.skipTest(str(error))
        self.environment = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
        self.sysfs, self.dev = self.directory / "sys", self.directory / "dev"
        self.data = self.directory / "agent"
        self.sysfs.mkdir()
        self.dev.mkdir()
        self.settings: dict[str, object] = {
            "name": "gpu-01", "collector": _COLLECTOR, "data_dir": "agent", "sysfs_root": "sys",
            "nccl_conf": "nccl.conf", "lldp": False, "jobs": False}
        self.write("topology.yaml", _TOPOLOGY)
        holder = self.spawn("host", [*unshare, "sh", "-c", _HOST, str(self.dev)], "ready")
        self.inside = namespace_bed.enter_command(holder.pid)

    def spawn(self, name: str, argv: Sequence[str], awaited: str) -> "subprocess.Popen[bytes]":
        log = self.directory / f"{name}.log"
        with log.open("wb") as output:
            process = self.enterContext(subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=output, stderr=output, env=self.environment))
        self.addCleanup(process.kill)
        self.eventually(name, lambda: awaited in log.read_text() or process.poll() is not None)
        self.assertIsNone(process.poll(), log.read_text())
        return process

    def attempt(self, *argv: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run([*self.inside, *argv], capture_output=True, text=True, timeout=30,
                              env=self.environment)

    def call(self, *argv: str) -> str:
        outcome = self.attempt(*argv)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        return outcome.stdout

    def config(self, **changes: object) -> list[str]:
        return ["--config", self.write("agent.yaml", json.dumps({**self.settings, **changes}))]

    def start_collector(self, *flags: str) -> None:
        self.spawn("collector", [*self.inside, _path("-collector"), "--topology", self.topology,
                                 "--data-dir", str(self.directory / "collector"), *flags],
                   "listens on")

    def start_agent(self, prefix: Sequence[str] = (), **changes: object) -> None:
        name = str(changes.get("name", "gpu-01"))
        self.spawn(name, [*self.inside, "sh", "-c", 'echo $$ >"$0"; exec "$@"',
                          str(self.directory / f"{name}.pid"), *prefix, _path("-agent"),
                          *self.config(**changes)], "listens on")

    def agent_pid(self) -> str:
        return (self.directory / "gpu-01.pid").read_text().strip()

    def stop_agent(self) -> None:
        self.call("sh", "-c", f"kill -KILL {self.agent_pid()}")
        self.await_finding("reachability", "no agent answers")

    def add_roce_device(self) -> Path:
        write_files(self.dev, {"infiniband/uverbs0": ""})
        return add_addressed_port(self.sysfs, "made0", "::ffff:198.18.0.0", "fab0")

    def doctor(self, prefix: Sequence[str] = (), **changes: object) -> Checkup:
        checkup: Checkup = json.loads(
            self.call(*prefix, _path(), "doctor", "--json", *self.config(**changes)))
        self.assertEqual([check["name"] for check in checkup["checks"]], _CHECKS)
        for check in checkup["checks"]:
            self.assertTrue(check["findings"], check)
            for finding in check["findings"]:
                self.assertEqual(finding["fix"] == "", finding["state"] == "ok", finding)
        return {check["name"]: check for check in checkup["checks"]}

    def expect(self, check: dict[str, Any], state: str, seen: str, fix: str = "") -> None:
        self.assertTrue(any(it["state"] == state and seen in it["seen"] and fix in it["fix"]
                            for it in check["findings"]), json.dumps(check, indent=1))

    def await_finding(self, check: str, seen: str) -> None:
        self.eventually(seen, lambda: any(
            seen in it["seen"] for it in self.doctor()[check]["findings"]))

    def files_in_data_dir(self) -> dict[Path, int]:
        return {it: it.stat().st_mtime_ns for it in [self.data, *self.data.rglob("*")]}


class Devices(Host):
    def setUp(self) -> None:
        super().setUp()
        self.start_collector()

    def test_an_interface_is_judged_against_the_topology(self) -> None:
        checkup = self.doctor(transport="udp")
        self.assertEqual(checkup["devices"]["state"], "ok")
        self.assertEqual(checkup["devices"]["findings"][0]["nics"], ["fab0"])
        for name in ("gids", "memory_lock"):
            self.expect(checkup[name], "skipped", "no NIC uses verbs")
        self.expect(self.doctor()["devices"], "warning", "fall back to UDP", "transport: udp")
        self.expect(self.doctor(transport="verbs")["devices"], "failed", "no RDMA device", "driver")
        self.expect(self.doctor(name="gpu-02")["devices"], "failed", "of that name", "has fab0")
        self.expect(self.doctor(exclude_nics=["fab*"])["devices"], "warning", "leaves it out")
        self.expect(self.doctor(nics=["fab0", "swp1"])["devices"], "warning", "not in the topology")
        self.call("ip", "address", "flush", "dev", "fab0")
        self.expect(self.doctor()["devices"], "failed", "198.18.0.0", "ip address add")
        self.call("ip", "link", "set", "swp1", "down")
        self.await_finding("devices", "fab0 is down")
        self.expect(self.doctor()["devices"], "failed", "fab0 is down", "cable")
        self.call("ip", "link", "set", "fab0", "down")
        self.expect(self.doctor()["devices"], "failed", "fab0 is down", "ip link set fab0 up")

    def test_each_thing_that_keeps_a_device_from_opening_is_named(self) -> None:
        self.add_roce_device()
        self.expect(self.doctor()["devices"], "warning", "fall back to UDP", "ibverbs-providers")
        self.settings["transport"] = "verbs"
        self.expect(self.doctor()["devices"], "failed", "no provider", "ibverbs-providers")
        shutil.rmtree(self.dev / "infiniband")
        self.expect(self.doctor()["devices"], "failed", "uverbs0 is missing", "udevadm")
        shutil.rmtree(self.sysfs / "class/infiniband_verbs")
        self.expect(self.doctor()["devices"], "failed", "no uverbs device", "modprobe ib_uverbs")

    def test_no_device_is_opened_during_a_pause_even_with_the_collector_away(self) -> None:
        self.add_roce_device()
        self.start_agent()
        self.await_finding("reachability", "running and ready")
        self.call(_path(), "probes", "pause", "--collector", _COLLECTOR)
        checkup = self.doctor()
        self.expect(checkup["devices"], "skipped", "probes are paused", "probes resume")
        self.expect(checkup["reachability"], "warning", "paused", "probes resume")
        self.eventually("the pause to be kept", lambda: "probes are paused" in json.dumps(
            self.doctor(collector="127.0.0.1:1")["devices"]))
        self.call(_path(), "probes", "resume", "--collector", _COLLECTOR)
        self.expect(self.doctor()["devices"], "warning", "no provider")

    def test_roce_needs_a_version_2_gid_for_the_address(self) -> None:
        port = self.add_roce_device()
        self.expect(self.doctor()["gids"], "ok", "index 3")
        write_files(port, {"gids/3": "::ffff:198.18.9.9"})
        self.expect(self.doctor()["gids"], "failed", "for 198.18.0.0; it has 198.18.9.9", "fab0")
        write_files(port, {"gids/3": "::ffff:198.18.0.0", "gid_attrs/types/3": "IB/RoCE v1"})
        self.expect(self.doctor()["gids"], "failed", "none of its GIDs is RoCEv2", "enable RoCEv2")

    def test_infiniband_needs_a_subnet_manager_and_its_partition(self) -> None:
        self.settings["name"] = "gpu-03"
        port = add_addressed_port(self.sysfs, "made0", "fe80::1")
        checkup = self.doctor()
        self.expect(checkup["gids"], "ok", "0xffff")
        self.expect(checkup["traffic_class"], "warning", "service level 0", "service_level")
        self.expect(self.doctor(partition_key=5)["gids"], "failed", "0x0005", "partitions.conf")
        write_files(port, {"pkeys/0": "0x7fff"})
        self.expect(self.doctor()["gids"], "warning", "limited membership", "full member")
        write_files(port, {"state": "2: INIT"})
        checkup = self.doctor()
        self.expect(checkup["devices"], "failed", "INIT", "subnet manager")
        self.expect(checkup["gids"], "skipped", "not active")
        write_files(port, {"state": "1: DOWN", "phys_state": "2: Polling"})
        self.expect(self.doctor()["devices"], "failed", "DOWN", "cable")

    def test_a_traffic_class_must_be_known_and_be_the_jobs(self) -> None:
        self.expect(self.doctor()["traffic_class"], "warning", "a guess", "`traffic_class`")
        self.write("nccl.conf", "NCCL_IB_TC=106\n")
        self.expect(self.doctor()["traffic_class"], "ok", "106 (DSCP 26), from NCCL_IB_TC")
        self.expect(self.doctor(traffic_class=104)["traffic_class"], "ok", "agent's config")
        self.expect(self.doctor(traffic_class=96)["traffic_class"], "warning", "NCCL_IB_TC is 106")

    def test_the_limit_on_locked_memory_is_the_running_agents_or_else_the_shells(self) -> None:
        self.add_roce_device()
        for kibibytes, state in ((32, "failed"), (64, "warning"), (1024, "ok")):
            self.expect(self.doctor(_locking(kibibytes))["memory_lock"], state, "this shell")
        self.start_agent(_locking(16))
        self.expect(self.doctor(_locking(1024))["memory_lock"], "failed",
                    f"(pid {self.agent_pid()}) may lock 16 KiB", "LimitMEMLOCK")
        self.expect(self.doctor(_locking(1024), data_dir="other")["memory_lock"], "ok", "1 MiB")


class Reachability(Host):
    def test_each_step_to_the_collector_is_told_apart(self) -> None:
        checkup = self.doctor()
        self.expect(checkup["reachability"], "failed", "Connection refused", "TCP 7410")
        self.expect(checkup["devices"], "skipped", "not compared")
        self.assertEqual(checkup["clock"]["state"], "skipped")
        self.expect(self.doctor(collector="nowhere.invalid:7410")["reachability"], "failed",
                    "does not resolve", "/etc/hosts")
        token = self.write("token", "0123456789abcdef0123\n")
        self.start_collector("--config", self.write("collector.yaml", f"token_file: {token}"))
        self.expect(self.doctor()["reachability"], "failed", "turns this host away",
                    "collector_token_file")
        self.settings["collector_token_file"] = token
        checkup = self.doctor()
        self.expect(checkup["reachability"], "ok", "its topology has gpu-01")
        self.expect(checkup["reachability"], "failed", "no agent answers", "systemctl start")
        self.expect(checkup["clock"], "ok", "within")
        self.expect(checkup["certificates"], "skipped", "no TLS")
        self.expect(self.doctor(collector="198.18.0.0:7410")["certificates"], "warning", "clear")
        self.expect(self.doctor(collector=f"https://{_COLLECTOR}")["reachability"], "failed",
                    "does not speak TLS")
        self.settings["name"] = "gpu-99"
        self.expect(self.doctor()["reachability"], "failed", "no host named gpu-99", "`name`")
        self.start_agent()
        self.await_finding("reachability", "not ready: the topology has no host named gpu-99")
        self.expect(self.doctor(collector="127.0.0.1:7412")["reachability"], "failed",
                    "does not answer as a collector")
        self.expect(self.doctor(listen="127.0.0.1:1")["reachability"], "failed",
                    f"runs as pid {self.agent_pid()}", "--listen")

    def test_a_nic_needs_a_route_of_its_own(self) -> None:
        self.start_collector()
        self.expect(self.doctor()["reachability"], "ok", "through a gateway")
        self.call("ip", "route", "delete", "198.18.0.0/16")
        self.expect(self.doctor()["reachability"], "skipped", "own subnet only", "ip route add")
        self.call("ip", "route", "delete", "198.18.0.0/31")
        self.expect(self.doctor()["reachability"], "failed", "no route leaves", "dev fab0")

    def test_the_peers_in_the_agents_plan_need_routes_by_that_nic(self) -> None:
        self.start_collector()
        self.call("sh", "-ec", "ip link add fab1 type veth peer name swp2; ip link set fab1 up;"
                  "ip link set swp2 up; ip address add 198.18.0.2/31 dev fab1")
        self.start_agent(name="gpu-02", data_dir="peer", listen="127.0.0.1:7413")
        self.start_agent()
        self.await_finding("reachability", "peer in the agent's plan")
        self.call("ip", "route", "delete", "198.18.0.0/16")
        self.expect(self.doctor()["reachability"], "failed", "to 198.18.0.2", "dev fab0")

    def test_the_clock_is_compared_with_the_collectors(self) -> None:
        self.spawn("collector", [*self.inside, sys.executable, "-c", _SKEWED_COLLECTOR], "listens")
        self.expect(self.doctor(name="off0.5")["clock"], "ok", "within")
        self.expect(self.doctor(name="off90.5")["clock"], "warning", "s behind", "set-ntp")
        self.expect(self.doctor(name="off-90.5")["clock"], "warning", "s ahead", "set-ntp")
        self.expect(self.doctor(name="off90000")["clock"], "failed", "certificates", "set-ntp")


class Certificates(Host):
    def setUp(self) -> None:
        super().setUp()
        self.ca = self.directory / "ca"
        self.folder = self.ca / "agent"
        self.call(_path(), "ca", "init", str(self.ca))
        self.settings.update(credentials_dir="ca/agent", transport="udp", traffic_class=0)

    def serve(self, *flags: str) -> None:
        self.start_collector("--credentials-dir", str(self.ca), *flags)

    def enrol(self, *flags: str) -> None:
        self.serve(*flags)
        self.start_agent()
        self.await_finding("reachability", "running and ready")

    def order(self, verb: str) -> None:
        self.call(_path(), "agents", verb, "gpu-01", "--collector", _COLLECTOR,
                  "--credentials", str(self.ca))

    def certificates(self, **changes: object) -> Any:
        return self.doctor((), **changes)["certificates"]

    def test_a_sound_host_passes_on_one_screen_and_nothing_is_changed_or_given_away(self) -> None:
        self.enrol()
        text = self.call(_path(), "doctor", "--check", *self.config())
        self.assertTrue(text.endswith("\ngpu-01: 2 skipped, 6 ok\n"), text)
        self.assertLessEqual(len(text.splitlines()), 24)
        self.assertLessEqual(max(map(len, text.splitlines())), 100)
        self.stop_agent()
        before = self.files_in_data_dir()
        outcome = self.attempt(_path(), "doctor", "--check", "--json", *self.config())
        self.assertEqual((outcome.returncode, json.loads(outcome.stdout)["state"]), (3, "failed"))
        self.assertEqual(self.files_in_data_dir(), before)
        key = (self.data / "identity.pem").read_text().splitlines()[1]
        for secret in (key, (self.folder / "enrol.token").read_text().strip()):
            self.assertNotIn(secret, text + outcome.stdout + outcome.stderr)

    def test_a_new_host_is_told_whether_it_could_enrol_and_does_not(self) -> None:
        self.serve()
        for _ in range(2):
            self.expect(self.certificates(), "warning", "not enrolled; its token is accepted")
        self.assertFalse(self.data.exists())
        write_files(self.folder, {"enrol.token": "wrong-wrong-wrong-wrong"})
        self.expect(self.certificates(), "failed", "token is refused", "ca token")
        write_files(self.folder, {"enrol.token": "short"})
        self.expect(self.certificates(), "failed", "enrol.token:1", "copy")
        (self.folder / "enrol.token").unlink()
        self.expect(self.certificates(), "failed", "no enrol.token", "ca token")

    def test_the_collectors_certificate_must_be_trusted_and_for_its_name(self) -> None:
        self.call(_path(), "ca", "renew", str(self.ca), "--for", "2d")
        self.serve("--listen", "0.0.0.0:7410")
        self.expect(self.certificates(), "warning", "collector's certificate ends", "ca renew")
        self.expect(self.certificates(collector="127.0.0.9:7410"), "failed",
                    "not 127.0.0.9", "--server 127.0.0.9")
        self.expect(self.certificates(collector=f"http://{_COLLECTOR}"), "failed", "https://")
        self.expect(self.certificates(credentials_dir="none"), "failed", "none/ca.crt", "copy")
        self.call(_path(), "ca", "init", str(self.directory / "other"))
        checkup = self.doctor(credentials_dir="other/agent")
        self.expect(checkup["certificates"], "failed", "not from an authority", "copy")
        self.expect(checkup["reachability"], "skipped", "cannot be asked")

    def test_an_expired_collector_is_named(self) -> None:
        self.call(_path(), "ca", "renew", str(self.ca), "--for", "3s")
        self.serve()
        self.await_finding("certificates", "is good from")
        self.expect(self.certificates(), "failed", "is good from", "ca renew")

    def test_a_name_that_is_taken_revoked_or_forgotten(self) -> None:
        self.enrol()
        self.stop_agent()
        self.assertEqual(self.certificates()["state"], "ok")
        self.expect(self.certificates(data_dir="afresh"), "failed", "taken", "agents forget gpu-01")
        self.order("revoke")
        self.expect(self.certificates(), "failed", "has revoked", "agents forget gpu-01")
        self.order("forget")
        self.expect(self.certificates(), "warning", "no longer enrolled", "systemctl start")

    def test_a_certificate_that_is_not_renewed_is_overdue_and_then_over(self) -> None:
        self.enrol("--config", self.write("short.yaml", "enrolment: {certificate_days: 0.0001}"))
        self.stop_agent()
        # It lasts 8.6 s, and is overdue for the last quarter of that.
        time.sleep(max(0, (self.data / "identity.pem").stat().st_mtime + 5 - time.time()))
        self.await_finding("certificates", "overdue for renewal")
        self.await_finding("certificates", "certificate ended at")
        (self.folder / "enrol.token").unlink()
        self.expect(self.certificates(), "failed", "certificate ended at", "ca token")

    def test_secrets_must_be_whole_and_private(self) -> None:
        self.enrol()
        self.stop_agent()
        write_files(self.folder, {"enrol.token": "wrong-wrong-wrong-wrong"})
        self.expect(self.certificates(), "warning", "could not enrol again")
        for path in (self.data / "identity.pem", self.folder, self.folder / "enrol.token"):
            path.chmod(0o755)
        self.expect(self.certificates(), "failed", "open to other users", "chmod 600")
        self.expect(self.certificates(), "warning", "every user may read", "chmod o=")
        write_files(self.data, {"identity.pem": "damaged"})
        self.expect(self.certificates(), "failed", "identity.pem", "remove that file")

    def test_root_tries_files_and_devices_as_the_agents_user(self) -> None:
        if "--preserve-credentials" in self.inside:
            self.skipTest("only root can become another user")
        self.serve()
        self.add_roce_device()
        self.settings["transport"] = "verbs"
        self.data.mkdir()
        os.chown(self.data, _NOBODY, _NOBODY)
        self.expect(self.doctor()["config"], "failed", "nobody cannot read", "chmod a+r")
        self.call("chmod", "a+rX", str(self.directory), str(self.ca), str(self.folder),
                  self.config()[1], str(self.dev), str(self.dev / "infiniband"))
        checkup = self.doctor()
        self.assertEqual(checkup["config"]["state"], "ok")
        self.expect(checkup["certificates"], "failed", "nobody may not read", "chown nobody")
        self.expect(checkup["devices"], "failed", "nobody may not open", "chmod 666")
        os.chown(self.folder / "enrol.token", _NOBODY, _NOBODY)
        self.data.chmod(0o500)
        checkup = self.doctor()
        self.expect(checkup["certificates"], "warning", "its token is accepted")
        self.expect(checkup["config"], "failed", "nobody cannot write", "chmod u+rwx")
        self.data.chmod(0o700)
        labels = self.write("labels", "rack-1\n")
        os.chmod(labels, 0o600)
        self.expect(self.doctor(labels_file=labels)["config"], "failed",
                    f"nobody may not read {labels}", "chown nobody")


class CommandLine(Host):
    def test_a_bad_config_is_a_finding_and_a_bad_flag_is_wrong_usage(self) -> None:
        checkup = self.doctor(trafic_class=1)
        self.expect(checkup["config"], "failed", "agent.yaml:1: ", "--check-config")
        self.assertEqual({checkup[name]["state"] for name in _CHECKS[1:]}, {"skipped"})
        for argv, complaint in (([_path(), "doctor", "--transport", "smoke"], "smoke"),
                                ([_path("-agent"), "--doctor", "--colour"], "--colour"),
                                ([_path("-agent"), "--doctor", "--once"], "--once"),
                                ([_path("-agent"), "--json"], "--doctor")):
            outcome = self.attempt(*argv, *self.config())
            self.assertEqual((outcome.returncode, outcome.stdout), (2, ""), argv)
            self.assertIn(complaint, outcome.stderr)

    def test_the_packaged_config_and_data_are_the_defaults_and_flags_win(self) -> None:
        self.call("sh", "-ec", "mount -t tmpfs none /var/lib; mount -t tmpfs none /etc;"
                  "mkdir -p /var/lib/fabricscope/agent /etc/fabricscope;"
                  "echo '{name: packaged, data_dir: /srv/other}' >/etc/fabricscope/agent.yaml")
        flags = ["--collector", _COLLECTOR, "--sysfs-root", str(self.sysfs)]
        text = self.call(_path(), "doctor", *flags)
        self.assertIn("/etc/fabricscope/agent.yaml; data in /var/lib/fabricscope/agent;", text)
        self.assertIn("\npackaged: ", text)
        self.assertIn("\nother: ", self.call(_path(), "doctor", "--name", "other", *flags))

    def test_the_agent_is_sought_on_the_path(self) -> None:
        alone = shutil.copy(_path(), self.directory)
        outcome = self.attempt("env", f"PATH={self.sysfs}", alone, "doctor", *self.config())
        self.assertEqual(outcome.returncode, 1)
        self.assertIn("install the agent", outcome.stderr)
        self.assertIn("\ngpu-01: ", self.call("env", f"PATH={Path(_path()).parent}", alone,
                                              "doctor", *self.config()))

    def test_hostile_names_stay_text_and_like_nics_share_a_line(self) -> None:
        for name in ("made0", "made1", "\x1b[2J\n{0}\udcff", "$(id)"):
            write_files(add_addressed_port(self.sysfs, name, "fe80::1"), {"pkeys/0": "0x8001"})
        write_files(self.sysfs / "class/infiniband/$(id)/ports/1", {"phys_state": "3: Disabled",
                                                                    "state": "1: DOWN"})
        self.write("topology.yaml", _TOPOLOGY.replace("made0", "'$(id)'"))
        text = self.call(_path(), "doctor", *self.config())
        self.assertIn("made0 and made1: a GID", text)
        self.assertIn("[2J", text)
        self.assertTrue(text.replace("\n", "").isprintable(), text)
        self.start_collector()
        self.expect(self.doctor(name="gpu-03")["devices"], "failed", "DOWN", "-C '$(id)' ")
