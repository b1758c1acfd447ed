"""The packages, the tarball and the image, under systemd in a clean Debian. One boot serves all.

The hosts share the VM's kernel. gpu-01 is the booted system, which is also the server; gpu-02 is a
root with the tarball alone, and gpu-03 the image's root.
"""

import json
import shlex
import tempfile
import time
from pathlib import Path

from fabriclab import Lab, LabError, Spec, Unavailable, vm_bed, vm_system
from fabriclab.daemons import TRAFFIC_CLASS
from fabriclab.fabric import Fabric
from fabriclab.vm_system import HOST, System

from .artefacts import CHECKOUT, PREFIX, artefact, call, dependencies, folder, unpack_image
from .poller import lacking
from .scenario import Scenario

_PACKAGES = ("agent", "server", "cli")
_AGENT, _COLLECTOR, _ANALYZER = _DAEMONS = (
    "fabricscope-agent", "fabricscope-collector", "fabricscope-analyzer")
_UNITS = "/etc/systemd/system"
# What an emulated CPU can answer in time.
_PROBES = "probes: {rate_per_nic: 15, flows_per_nic: 8, timeout_ms: 1000, burst_rate_per_nic: 30}"
# The server is this host.
_SCP = 'scp() { cp ${1#mgmt-01:} "$2"; }\n'


def _manual(heading: str) -> str:
    """The first commands that docs/install.md gives there."""
    section = (CHECKOUT / "docs/install.md").read_text().split(f"# {heading}", 1)[1]
    return section.split("```sh\n", 1)[1].split("```", 1)[0]


class InstalledLab(Lab):
    """Asks the installed command line."""

    def cli_command(self, *arguments: str) -> list[str]:
        return vm_system.inside(["fabricscope", *arguments])


class Installed(Scenario):
    def test_from_packages_to_a_diagnosis_and_back(self) -> None:
        self.boot()
        try:
            self.follow_the_manual()
            self.start_tarball()
            self.start_image()
            self.warm_up()
            self.check_agents()
            _, link = self.lab.fabric.between("leaf-0", "spine-0")
            incident = self.break_and_diagnose(str(link), 10, "packet_loss")
            self.assertIn(str(link), self.system.check(_manual("5.")))
            self.lab.faults.heal()
            self.check_pause()
            frozen = self.freeze_tarball()
            self.check_reload()
            self.check_upgrade(incident["id"])
            self.check_watchdog(frozen)
            self.check_drop_ins()
            self.check_purge()
            self.check_tarball_script()
        except LabError as error:
            self.fail(f"{error}\n{self._state()}")

    def boot(self) -> None:
        self._began = time.monotonic()
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        spec = Spec.for_vm(hosts=3, snmp=False)
        self._tolerated = {("host_stall", host) for host in Fabric(spec).hosts}
        # The VM has no network, so what apt would fetch is there beforehand.
        needed = {name for it in _PACKAGES
                  for name in dependencies(artefact(f"fabricscope-{it}_*.deb"))
                  if not name.startswith("fabricscope")}
        try:
            vm_bed.check()
            root = vm_system.prepare({*needed, "sudo"})
        except Unavailable as error:
            lacking(str(error))
        # The VM remembers what it has seen of this machine's folders, so all is there first.
        unpack_image(self.scratch / "bundle")
        (self.scratch / "bare/opt").mkdir(parents=True)
        call("tar", "-xf", artefact("*.tar.gz"), "-C", self.scratch / "bare/opt")
        self.make_upgrades()
        self.note("the packages and the root are ready")

        bed = vm_bed.start(root)
        self.addCleanup(bed.close)
        self.lab = InstalledLab(spec, bed.channel, bed.process.pid)
        self.system = System(self.lab.sandbox)
        self.lab.network.build()
        self.expect_active("multi-user.target")
        self.system.check("hostname gpu-01; echo 127.0.0.1 localhost mgmt-01 gpu-01 > /etc/hosts; "
                          f"cp {HOST}{folder()}/*.deb .; cat > cables.csv", self.sheet())

    def sheet(self) -> str:
        header, *rows = self.lab.fabric.sheet().splitlines()
        return f"{header},a_address,b_address\n" + "".join(
            f"{row},{cable.source.address},{cable.target.address}\n"
            for row, cable in zip(rows, self.lab.fabric.planned))

    def make_upgrades(self) -> None:
        """The same packages under a later version, with configs that have changed."""
        for name in _PACKAGES:
            deb, root = artefact(f"fabricscope-{name}_*.deb"), self.scratch / name
            call("dpkg-deb", "--raw-extract", deb, root)
            version = call("dpkg-deb", "--field", deb, "Version").strip()
            control = root / "DEBIAN/control"
            control.write_text(control.read_text().replace(version, f"{version}.1"))
            for config in root.glob("etc/fabricscope/*.yaml"):
                config.write_text(config.read_text() + "# A new comment.\n")
            call("dpkg-deb", "--root-owner-group", "-Znone", "--build", root, f"{root}.deb")

    def follow_the_manual(self) -> None:
        self.system.check(_manual("1."))
        self.append("collector", _PROBES)
        self.system.check(_manual("2."))
        self.note("the server runs")
        self.system.check(_manual("3."))
        self.assertEqual(self.system.unit(_AGENT, "ActiveState"), "inactive")
        self.append("agent", f"traffic_class: {TRAFFIC_CLASS}")
        self.system.check(_SCP + _manual("4."))
        self.note("the package's agent runs")

    def start_tarball(self) -> None:
        """Under its own unit, with no more changed than sharing a kernel takes."""
        drop_in = ("[Service]\nRootDirectory=/srv/bare\nStateDirectory=\n"
                   "BindPaths=/srv/state:/var/lib/fabricscope/agent\n")
        self.system.check(f"""
            cp -R {HOST}{self.scratch}/bare /srv/bare
            mkdir -p /srv/bare/etc {_UNITS}/tarball.service.d
            cp -a /etc/fabricscope /etc/hosts /srv/bare/etc
            cp /srv/bare{PREFIX}/lib/systemd/system/{_AGENT}.service {_UNITS}/tarball.service
            echo 'name: gpu-02' >> /srv/bare/etc/fabricscope/agent.yaml
            echo 'listen: 127.0.0.1:7502' >> /srv/bare/etc/fabricscope/agent.yaml
            install -d -o {_AGENT} /srv/state
            cat > {_UNITS}/tarball.service.d/root.conf
            systemctl start tarball""", drop_in)
        self.note("the tarball's agent runs")

    def start_image(self) -> None:
        """As the DaemonSet has it: a read-only root, and a folder of root's that is handed over."""
        process = json.loads((self.scratch / "bundle/config.json").read_text())["process"]
        user = f"{process['user']['uid']}:{process['user']['gid']}"
        self.assertEqual(user, "65532:65532")
        state = "/var/lib/fabricscope/agent"
        command = [*process["args"], "--config", "/etc/fabricscope/agent.yaml", "--name", "gpu-03",
                   "--listen", "127.0.0.1:7503"]
        self.system.check(f"""
            cp -R {HOST}{self.scratch}/bundle/rootfs /srv/image
            chmod 755 /srv/image
            cp -a /etc/fabricscope /etc/hosts /srv/image/etc
            chgrp -R 65532 /srv/image/etc/fabricscope
            mount --bind -o ro /srv/image /srv/image
            for folder in dev proc sys; do mount --rbind /$folder /srv/image/$folder; done
            mount -t tmpfs -o mode=755 state /srv/image{state}
            enter="env -i {shlex.join(process['env'])} /usr/sbin/chroot"
            $enter /srv/image chown -R {user} {state}
            systemd-run --unit=image $enter --userspec={user} /srv/image {shlex.join(command)}""")
        self.note("the image's agent runs")

    def check_agents(self) -> None:
        self.assertEqual({name: nic["transport"] for name, nic in self.nics().items()},
                         {"gpu-01:rxe0": "verbs", "gpu-02:rxe1": "verbs", "gpu-03:rxe2": "verbs"})
        for pid in self.pids(*_DAEMONS, "tarball", "image"):
            status = self.lab.sandbox.read(f"/proc/{pid}/status")
            self.assertRegex(status, r"\nUid:\t[1-9]")
            self.assertRegex(status, r"\nCapEff:\t0+\n")
        self.check_libraries("tarball", "image")
        log = self.system.check(f"journalctl --unit {_COLLECTOR}")
        self.assertIn("listens on 0.0.0.0:7410 with TLS", log)
        for host in self.lab.fabric.hosts:
            self.assertIn(f"agent {host} has a certificate", log)
        self.assertEqual(self.system.check(
            f"cd /sys/fs/cgroup/system.slice/{_AGENT}.service; cat cpu.max memory.max").split(),
            ["10000", "10000", str(512 << 20)])

    def check_libraries(self, *units: str) -> None:
        for pid in self.pids(*units):
            mapped = self.lab.sandbox.read(f"/proc/{pid}/maps").split()
            libraries = {it for it in mapped if ".so" in it}
            self.assertTrue(any("librxe" in it for it in libraries), libraries)
            self.assertEqual({it for it in libraries if f"{PREFIX}/lib/" not in it}, set())

    def check_pause(self) -> None:
        pid, = self.pids(_AGENT)

        def open_devices() -> str:
            return self.system.check(f"find /proc/{pid}/fd -lname '*infiniband*' || :")

        def devices_in_use() -> set[str]:
            listing = self.lab.sandbox.check(
                None, ["rdma", "--json", "resource", "show", "qp", "type", "UD"])
            return {it["ifname"] for it in json.loads(listing) if it}

        self.assertEqual(devices_in_use(), {"rxe0", "rxe1", "rxe2"})
        self.assertNotEqual(open_devices(), "")
        self.system.check("fabricscope probes pause gpu-01")
        self.expect("gpu-01 alone has let go of its device",
                    lambda: not open_devices() and devices_in_use() == {"rxe1", "rxe2"}, 60)
        self.system.check("fabricscope probes resume gpu-01")
        self.expect("it has taken it again", lambda: "rxe0" in devices_in_use(), 60)

    def freeze_tarball(self) -> int:
        """Its watchdog runs out during the checks that follow."""
        restarts = self.system.unit(" ".join([*_DAEMONS, "tarball"]), "NRestarts")
        self.assertEqual(restarts.split(), ["0"] * 4)
        pid, = self.pids("tarball")
        self.system.check(f"kill -STOP {pid}; systemctl stop image")
        return pid

    def check_watchdog(self, frozen: int) -> None:
        self.expect("systemd has replaced the frozen agent",
                    lambda: self.pids("tarball")[0] not in (frozen, 0), 90)
        self.assertIn("Watchdog timeout", self.system.check("journalctl --unit tarball"))
        self.expect_active("tarball")
        self.system.check("systemctl stop tarball")

    def check_reload(self) -> None:
        before = self.pids(*_DAEMONS)
        for unit in _DAEMONS:
            config = f"/etc/fabricscope/{unit.removeprefix('fabricscope-')}.yaml"
            self.system.check(f"cp {config} good.yaml; echo 'colour: red' >> {config}")
            self.assertNotEqual(self.system.run(f"systemctl reload {unit}").code, 0, unit)
            self.system.check(f"cp good.yaml {config}")
        self.assertEqual(self.system.check("journalctl | grep -c 'yaml:[0-9]*: .*colour'"), "3")

        self.system.check("sed -i 's/^traffic_class.*/traffic_class: 98/' /etc/*/agent.yaml")
        self.append("analyzer", "job_history_days: 7")
        self.system.check(f"systemctl reload {_AGENT} {_ANALYZER}")
        self.expect("the agent has taken up its new config",
                    lambda: int(self.nics()["gpu-01:rxe0"]["traffic_class"]) == 98, 60)
        self.expect_active(*_DAEMONS)
        self.assertEqual(self.pids(*_DAEMONS), before)

    def check_upgrade(self, incident: str) -> None:
        kept = "cd /etc/fabricscope; sha256sum *.yaml credentials/*.* agent-credentials/*"
        # Without it, an agent that had lost its identity could not get another.
        self.system.check("mv /etc/fabricscope/agent-credentials/enrol.token .")
        files, before = self.system.check(kept), self.pids(*_DAEMONS)
        self.system.check(f"dpkg --install --force-confold {HOST}{self.scratch}/*.deb")
        self.note("the packages are upgraded")
        self.expect_active(*_DAEMONS)
        self.assertEqual(set(before) & set(self.pids(*_DAEMONS)), set())
        self.assertEqual(self.system.check(kept), files)
        self.assertIn(incident, [it["id"] for it in self.lab.incidents()])
        self.expect("the agent is ready, under its old identity",
                    lambda: self.lab.sandbox.get("127.0.0.1:7412", "/readyz")[0] == 200, 60)
        before = self.pids(_AGENT)
        self.assertIn("keeps running", self.system.check(f"""
            cp /etc/fabricscope/agent.yaml good.yaml; echo 'a: b' >> /etc/fabricscope/agent.yaml
            /var/lib/dpkg/info/{_AGENT}.postinst configure 0 2>&1
            cp good.yaml /etc/fabricscope/agent.yaml"""))
        self.assertEqual(self.pids(_AGENT), before)

    def check_drop_ins(self) -> None:
        trial = ("[Service]\nExecStartPre=/usr/bin/sudo -n /usr/bin/id\n"
                 "ExecStartPre=/usr/bin/test ! -r /etc/fabricscope/credentials/ca.key\n")
        self.system.check(f"""
            cd /usr/share/fabricscope
            mkdir {_UNITS}/{_AGENT}.service.d {_UNITS}/{_ANALYZER}.service.d
            for name in transceivers job-files old-kernel poller; do
              cp agent-drop-ins/$name.conf {_UNITS}/{_AGENT}.service.d
            done
            cp server-drop-ins/sudo-hooks.conf {_UNITS}/{_ANALYZER}.service.d
            echo '{_ANALYZER} ALL=NOPASSWD: /usr/bin/id' > /etc/sudoers.d/hooks
            cat > {_UNITS}/{_ANALYZER}.service.d/trial.conf
            systemctl daemon-reload
            systemctl restart {_AGENT} {_ANALYZER}""", trial)
        # CAP_DAC_READ_SEARCH is 2, CAP_NET_ADMIN 12 and CAP_NET_RAW 13.
        self.assertRegex(self.lab.sandbox.read(f"/proc/{self.pids(_AGENT)[0]}/status"),
                         r"\nCapEff:\t0+3004\n")
        self.note("the drop-ins take effect")
        self.system.check(f"rm -r {_UNITS}/fabricscope-*.service.d")

    def check_purge(self) -> None:
        pids = self.pids(*_DAEMONS)
        self.system.check(f"dpkg --remove {_AGENT}; "
                          "ls /var/lib/fabricscope/agent/* /etc/fabricscope/agent.yaml")
        self.assertIn("purge the package", self.system.run(f"/srv/bare{PREFIX}/install").stderr)
        self.system.check("dpkg --purge " + " ".join(f"fabricscope-{it}" for it in _PACKAGES))
        for pid in pids:
            self.assertFalse(self.lab.sandbox.exists(f"/proc/{pid}"))
        left = self.system.check("find /etc /var/lib /usr -path '*fabricscope*'").split()
        self.assertIn("/etc/fabricscope/credentials/ca.key", left)
        self.assertCountEqual([it for it in left if "credentials" not in it],
                              ["/etc/fabricscope", "/etc/fabricscope/fabric.yaml"])
        self.note("a purge leaves only what the operator made")

    def check_tarball_script(self) -> None:
        """Here the host has libraries and providers of its own, which the agent must not touch."""
        install = f"/srv/bare{PREFIX}/install"
        self.system.check(f"{install}; systemctl start {_AGENT}")
        self.append("agent", "nics: [rxe0]")
        first, = self.pids(_AGENT)
        self.system.check(install)
        self.assertNotIn(self.pids(_AGENT)[0], (first, 0))
        self.assertIn("\nnics: [rxe0]", self.system.check("cat /etc/fabricscope/agent.yaml"))
        self.assertIn('device="rxe0"', self.system.check("fabricscope-agent --once"))
        self.check_libraries(_AGENT)
        self.assertIn("the tarball is installed",
                      self.system.run(f"dpkg --install {_AGENT}_*.deb").stderr)
        self.system.check(f"{PREFIX}/install --remove; test ! -e {PREFIX}")
        self.assertEqual(self.system.unit(_AGENT, "LoadState"), "not-found")
        self.note("the tarball's script installs, upgrades and removes")

    def append(self, role: str, line: str) -> None:
        self.system.check(f"cat >> /etc/fabricscope/{role}.yaml", line + "\n")

    def pids(self, *units: str) -> list[int]:
        return list(map(int, self.system.unit(" ".join(units), "MainPID").split()))

    def expect_active(self, *units: str) -> None:
        self.expect(f"{', '.join(units)}: active", lambda: set(self.system.run(
            f"systemctl is-active {' '.join(units)}").stdout.split()) == {"active"}, 120)

    def _state(self) -> str:
        outcome = self.system.run("journalctl --lines=60 --no-hostname; fabricscope status")
        return outcome.stdout + outcome.stderr
