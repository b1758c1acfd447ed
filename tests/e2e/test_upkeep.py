"""Reloads, pauses, and what the daemons tell their supervisor."""

import json
import os
import signal
import socket
from unittest import mock

from .programs import DAEMONS
from .secured import SecuredTest, value_of


class Supervised(SecuredTest):
    def start_supervised(self, role):
        self.supervisor = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.supervisor.bind(str(self.directory / f"{role}.notify"))
        self.supervisor.settimeout(20)
        self.config = f"{role}.yaml"
        with mock.patch.dict(os.environ, NOTIFY_SOCKET=self.supervisor.getsockname(),
                             WATCHDOG_USEC="4000000"):
            return self.start(role, "--config", self.write(self.config, "log_level: info\n"))

    def hear(self, text):
        for _ in range(20):
            if text in (message := self.supervisor.recv(4096).decode()):
                return message
        self.fail(f"the daemon never said {text}")

    def test_each_daemon_keeps_its_config_through_a_bad_reload_and_takes_a_good_one(self):
        for role in DAEMONS:
            with self.subTest(role):
                daemon = self.start_supervised(role)

                def is_current():
                    return value_of(daemon.request("GET", "/metrics")[1], "config_current")
                self.hear("READY=1")
                self.hear("WATCHDOG=1")
                self.write(self.config, "log_levle: debug\n")
                daemon.process.send_signal(signal.SIGHUP)
                self.assertIn("log_levle", self.hear("STATUS=keeping the earlier config"))
                self.assertRegex(self.log(role), rf"earlier config: .*{role}.yaml:1")
                self.assertEqual(is_current(), 0)

                token = self.write("own.token", "t" * 20)
                self.write(self.config, f"token_file: {token}\n")
                daemon.process.send_signal(signal.SIGHUP)
                self.hear("RELOADING=1")
                self.hear("READY=1")
                self.assertEqual(daemon.request("GET", "/metrics")[0], 401)
                scrape = daemon.request("GET", "/metrics", None,
                                        {"Authorization": "Bearer " + "t" * 20})[1]
                self.assertEqual(value_of(scrape, "config_current"), 1)
                self.stop(daemon)
                self.hear("STOPPING=1")

    def test_a_reload_that_names_missing_credentials_is_a_bad_one(self):
        daemon = self.start_supervised("analyzer")
        self.write(self.config, f"token_file: {self.directory}/absent.token\n")
        daemon.process.send_signal(signal.SIGHUP)
        self.assertIn("absent.token", self.hear("STATUS=keeping the earlier config"))
        self.assertEqual(daemon.request("GET", "/v1/status")[0], 200)


class Pauses(SecuredTest):
    def test_a_pause_is_awaited_and_outlasts_restarts_of_both_ends(self):
        self.start_collector()
        self.start_analyzer()
        agent = self.start_agent()
        self.expect_ready(agent)

        def is_paused():
            return value_of(agent.request("GET", "/metrics")[1], "agent_paused")
        done = self.cli("probes", "pause", "gpu-[01-02]", "--reason", "new driver")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(is_paused(), 1)
        self.assertRegex(done.stdout, r"gpu-01.*gpu-02.*new driver")

        self.stop(self.collector)
        self.stop(agent)
        agent = self.start_agent()
        self.assertEqual(is_paused(), 1)
        for daemon in (agent, self.analyzer):
            self.stop(daemon)
        self.start_collector()
        self.start_analyzer()
        agent = self.start_agent()
        self.assertEqual(self.cli("probes", "resume", "gpu-01").returncode, 0)
        self.eventually("it to resume", lambda: is_paused() == 0)
        [pause] = json.loads(self.cli("probes", "--json").stdout)["pauses"]
        self.assertEqual(pause["hosts"], ["gpu-02"])

    def test_a_stopped_agent_cannot_be_told(self):
        self.start_collector()
        self.start_analyzer()
        agent = self.start_agent()
        self.expect_ready(agent)
        self.stop(agent)
        done = self.cli("probes", "pause", "gpu-01")
        self.assertEqual(done.returncode, 1)
        self.assertIn("Silent, and not told: gpu-01", done.stdout)

    def test_orders_that_make_no_sense_are_refused_whole(self):
        self.start_collector()
        self.start_analyzer()
        for arguments, cause in ((["pause", "gpu-01", "gpu-77"], "gpu-77"),
                                 (["pause", "leaf-0"], "leaf-0"), (["pause", "gpu-[01"], "gpu-[01"),
                                 (["pause", ""], "host"), (["pause", "--for", "soon"], "--for")):
            done = self.cli("probes", *arguments)
            self.assertEqual(done.returncode, 2, arguments)
            self.assertIn(cause, done.stderr)
        self.assertIn("No probes are paused", self.cli("probes").stdout)
