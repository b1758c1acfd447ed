"""Who is let in, and as whom."""

import json
import shutil
import socket
import ssl
import stat
import time
from pathlib import Path
from unittest import mock

from .programs import TOPOLOGY, Daemon
from .secured import SecuredTest, Shown, value_of

ANALYZER_ROUTES = {
    "GET": "status incidents incidents/x path port top balance jobs jobs/x report coverage actions "
           "actions/x recovery silences silences/x probes agents",
    "POST": "check plan/ports actions/x/approve recovery/pause silences silences/x/end "
            "probes/pause probes/resume probes/rotate-key agents/forget agents/revoke",
}
COLLECTOR_ROUTES = {
    "GET": "log topologies topology agents probes",
    "POST": "jobs probes probes/resume agents/forget",
}
AGENTS_ROUTES = {"GET": "hello?agent=gpu-01", "POST": "plan reports job-reports enrol"}


def each(routes):
    return [(method, f"/v1/{path}") for method, paths in routes.items() for path in paths.split()]


class Routes(SecuredTest):
    def setUp(self):
        super().setUp()
        self.expired = Shown("e" * 20)
        for role in ("admin", "read", "enrol"):
            with (self.folder / f"{role}.token").open("a") as file:
                file.write(f"{self.expired.token} until=2020-01-01T00:00:00Z\n")
        self.start_collector()
        self.start_analyzer()
        self.peoples = [(daemon, *route) for daemon, routes in (
            (self.analyzer, ANALYZER_ROUTES), (self.collector, COLLECTOR_ROUTES))
            for route in [*each(routes), ("GET", "/metrics")]]

    def test_missing_wrong_and_expired_credentials_are_refused_on_all_but_health(self):
        agents = [(self.collector, *route) for route in each(AGENTS_ROUTES)]
        for daemon, method, path in self.peoples + agents:
            with self.subTest(f"{method} {path}"):
                for token in (None, "", "w" * 64, self.admin.token[:-1], self.admin.token + "0"):
                    self.assertEqual(self.call(daemon, method, path, Shown(token))[0], 401)
                self.assertEqual(self.call(daemon, method, path, self.expired)[0], 401)
                status, text = daemon.request(method, path, b"{}" if method == "POST" else None,
                                              {"Authorization": f"Bearer {self.admin.token}"})
                self.assertEqual(status, 401)
                self.assertIn("only TLS", text)
        self.assertIn("the token expired at 2020-01-01",
                      self.call(self.analyzer, "GET", "/v1/status", self.expired)[1])
        for daemon in (self.analyzer, self.collector):
            for path in ("/healthz", "/readyz"):
                self.assertEqual(self.call(daemon, "GET", path, Shown()), (200, "ok\n"))
                self.assertEqual(daemon.request("GET", path), (200, "ok\n"))

    def test_each_credential_opens_its_own_routes_and_no_others(self):
        agent = self.enrol("gpu-01", "first")
        for daemon, method, path in self.peoples:
            with self.subTest(f"{method} {path}"):
                for shown in (agent, self.newcomer):
                    self.assertEqual(self.call(daemon, method, path, shown)[0], 401)
                status, text = self.call(daemon, method, path, self.admin)
                self.assertNotIn(status, (401, 403))
                self.assertNotIn("there is no route", text)
                self.assertEqual(self.call(daemon, method, path, self.reader)[0],
                                 403 if method == "POST" else status)
        for method, path in each(AGENTS_ROUTES):
            with self.subTest(f"{method} {path}"):
                for shown in (self.admin, self.reader):
                    self.assertEqual(self.call(self.collector, method, path, shown)[0], 401)
                self.assertNotEqual(self.call(self.collector, method, path, agent)[0], 401)
        self.assertEqual(self.register("gpu-01", self.newcomer)[0], 401)

    def test_the_command_line_says_what_is_wrong_with_its_credentials(self):
        self.assertEqual(self.cli("probes", folder=self.folder / "reader").returncode, 0)
        refused = self.cli("probes", "pause", folder=self.folder / "reader")
        self.assertEqual(refused.returncode, 1)
        self.assertIn("takes an admin token", refused.stderr)
        self.assertIn("its certificate",
                      self.cli("probes", folder=self.make_authority("other")).stderr)
        self.assertIn("only TLS", self.run_program(
            "fabricscope", "probes", "--analyzer", self.analyzer.url).stderr)

    def test_a_named_token_signs_its_orders_and_ends_when_its_line_goes(self):
        file = self.folder / "admin.token"
        before = file.read_text()
        night = Shown(self.succeed("ca", "token", str(self.folder), "admin",
                                   "--name", "night-shift").strip())
        self.eventually("the token to count", lambda: self.call(
            self.analyzer, "POST", "/v1/probes/pause", night, {"by": "day-shift"})[0] == 200)
        [pause] = json.loads(self.cli("probes", "--json").stdout)["pauses"]
        self.assertEqual(pause["by"], "day-shift via night-shift")
        file.write_text(before)
        self.eventually("it to end",
                        lambda: self.call(self.analyzer, "GET", "/v1/status", night)[0] == 401)

    def test_a_files_last_token_can_end_but_for_the_admins(self):
        for role in ("read", "enrol"):
            (self.folder / f"{role}.token").write_text("")
        self.eventually("both to end", lambda: 401 == self.ask_to_enrol(
            "gpu-01", "first", self.newcomer)[0] == self.call(
                self.analyzer, "GET", "/v1/status", self.reader)[0])
        (self.folder / "admin.token").write_text("")
        self.eventually("both servers to say so", lambda: self.call(
            self.analyzer, "GET", "/v1/status", self.admin)[1].count("holds no token") == 2)

    def test_the_analyzer_moves_on_when_its_token_expires(self):
        until = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 8))
        (self.folder / "admin.token").write_text(
            f"{'b' * 20} name=brief until={until}\n{self.admin.token}\n")

        def paused_by():
            reply = self.call(self.analyzer, "POST", "/v1/probes/pause", self.admin, {"by": "ops"})
            return [it["by"] for it in json.loads(reply[1]).get("pauses", [])]
        self.eventually("the first token", lambda: paused_by() == ["ops via brief"])
        self.eventually("the second", lambda: paused_by() == ["ops"])

    def test_broken_handshakes_leave_the_server_serving(self):
        for junk in (b"\x16\x03\x01\x00\x05hello", b"\x16", b"\x16\x03\x01\xff\xff" + b"\0" * 999):
            with socket.create_connection(("127.0.0.1", self.collector.port)) as connection:
                connection.sendall(junk)
        self.assertEqual(self.call(self.collector, "GET", "/v1/agents", self.reader)[0], 200)


class Enrolment(SecuredTest):
    def test_an_agent_speaks_only_as_itself(self):
        self.start_collector("pollers: [gpu-02]")
        first = self.enrol("gpu-01", "first")
        self.assertEqual(self.register("gpu-01", first)[0], 200)
        own, other = ({"agent": name, "epoch": 1, "sequence": 1} for name in ("gpu-01", "gpu-02"))
        for status, text in (
                self.register("gpu-02", first),
                self.ask_to_enrol("gpu-02", "second", first),
                self.call(self.collector, "GET", "/v1/hello?agent=gpu-02", first),
                self.call(self.collector, "POST", "/v1/reports", first, {"reports": [other]}),
                self.call(self.collector, "POST", "/v1/job-reports", first, {"agent": "gpu-02"})):
            self.assertEqual(status, 403, text)
            self.assertIn("cannot speak for gpu-02", text)
        self.assertIn(self.call(self.collector, "POST", "/v1/reports", first,
                                {"reports": [own, other]})[0], (400, 403))
        self.assertEqual(self.metric(self.collector, "collector_reports_total"), 0)

        status, text = self.register("gpu-01", first, switches=["leaf-0"])
        self.assertEqual(status, 403)
        self.assertIn("`pollers`", text)
        poller = self.enrol("gpu-02", "second")
        self.assertEqual(self.register("gpu-02", poller, switches=["leaf-0"])[0], 200)

    def test_a_name_belongs_to_its_first_key_until_it_is_forgotten(self):
        self.start_collector()
        first = self.enrol("gpu-01", "first")
        self.stop(self.collector)
        self.start_collector()
        self.start_analyzer()
        for spelling in ("gpu-01", "GPU-01", "gpu-01.example.org"):
            status, text = self.ask_to_enrol(spelling, "second", self.newcomer)
            self.assertEqual(status, 409, spelling)
            self.assertIn("fabricscope agents forget", text)
        self.enrol("gpu-01", "first")

        self.assertEqual(self.cli("agents", "forget", "gpu-01").returncode, 0)
        self.assertEqual(self.register("gpu-01", first)[0], 401)
        second = self.enrol("gpu-01", "second")
        self.assertEqual(self.register("gpu-01", second)[0], 200)
        self.assertEqual(self.register("gpu-01", first)[0], 401)

        self.assertEqual(self.cli("agents", "revoke", "gpu-01").returncode, 0)
        self.assertRegex(self.cli("agents").stdout, r"gpu-01 +revoked")
        self.assertEqual(self.register("gpu-01", second)[0], 403)
        self.assertEqual(self.ask_to_enrol("gpu-01", "third", self.newcomer)[0], 403)

    def test_two_domains_that_come_to_mean_one_host_are_told_apart(self):
        self.start_collector()
        names = ["gpu-03.a.example", "gpu-03.b.example"]
        shown = [self.enrol(name, name) for name in names]
        self.stop(self.collector)
        self.write("topology.yaml", TOPOLOGY.replace("gpu-02", "gpu-03"))
        self.start_collector()
        self.start_analyzer()
        self.assertEqual([it[0] for it in map(self.register, names, shown)], [200, 403])
        self.cli("agents", "revoke", names[0])
        self.assertEqual([it[0] for it in map(self.register, names, shown)], [403, 200])
        self.cli("agents", "forget", "gpu-03")
        self.assertEqual(self.cli("agents").stdout.count("forgotten"), 2)

    def test_a_cloned_host_makes_a_key_of_its_own(self):
        self.start_collector()
        self.start_analyzer()
        agent = self.start_agent()
        self.expect_ready(agent)
        self.stop(agent)
        with mock.patch.object(self, "required_flags", lambda *_: [
                "--data-dir", str(self.directory / "agent"), "--collector", self.collector_url]):
            self.expect_ready(self.start_agent("--name", "gpu-02"))
        agents = json.loads(self.cli("agents", "--json").stdout)["agents"]
        self.assertEqual(len({it["key"] for it in agents}), 2)

    def test_a_renewal_retires_the_old_key_once_the_new_one_is_used(self):
        self.start_collector()
        old = self.enrol("gpu-01", "old")
        new = self.enrol("gpu-01", "new", old)
        self.assertEqual([self.register("gpu-01", it)[0] for it in (old, new, old)],
                         [200, 200, 401])

    def test_certificates_of_strangers_and_of_the_servers_are_no_agents(self):
        self.start_collector()
        key, certificate = self.directory / "own.key", self.directory / "own.crt"
        self.openssl("req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=gpu-01",
                     "-keyout", key, "-out", certificate)
        for pair in ((key, certificate), (self.folder / "server.key", self.folder / "server.crt")):
            shown = Shown(identity=Path(self.write("pair.pem", "".join(map(Path.read_text, pair)))))
            for name in ("gpu-01", socket.gethostname()):
                self.assertEqual(self.register(name, shown)[0], 401)

    def test_an_agent_renews_without_its_token_and_an_expired_certificate_is_refused(self):
        self.start_collector("enrolment: {certificate_days: 0.0001}")
        idle = self.enrol("gpu-02", "idle")
        agent = self.start_agent()
        self.expect_ready(agent)
        (self.folder / "agent/enrol.token").unlink()
        identity = self.directory / "agent/identity.pem"
        self.assertEqual(stat.S_IMODE(identity.stat().st_mode), 0o600)

        def expiry():
            return value_of(agent.request("GET", "/metrics")[1],
                            "certificate_expiry_timestamp_seconds")
        first = expiry()
        self.eventually("the first certificate to end", lambda: time.time() > first + 1)
        self.assertGreater(expiry(), time.time())
        self.assertNotIn("cannot", self.log("agent"))
        status, text = self.register("gpu-02", idle)
        self.assertEqual(status, 401)
        self.assertIn("expired", text)

    def test_an_agent_waits_for_a_good_token_and_comes_back_when_forgotten(self):
        self.start_collector()
        self.start_analyzer()
        token = self.folder / "agent/enrol.token"
        token.write_text("w" * 64)
        agent = self.start_agent()
        self.expect_log("agent", "the token is missing or wrong")
        self.assertEqual(agent.request("GET", "/readyz")[0], 503)
        shutil.copy(self.folder / "enrol.token", token)
        self.expect_ready(agent)
        self.cli("agents", "forget", "gpu-01")
        self.eventually("it to enrol again", lambda: "enrolled" in self.cli("agents").stdout, 45)

    def test_an_agent_gives_its_token_to_no_other_authoritys_server(self):
        self.start_collector()
        shutil.copy(self.make_authority("other") / "ca.crt", self.folder / "agent")
        self.start_agent()
        self.expect_log("agent", "its certificate")
        self.assertEqual(self.metric(self.collector, "collector_certificates_issued_total"), 0)


class Rotation(SecuredTest):
    def served(self, daemon: Daemon) -> str:
        return ssl.get_server_certificate(("127.0.0.1", daemon.port))

    def expect_in_use(self, *daemons: Daemon) -> None:
        wanted = (self.folder / "server.crt").read_text()
        self.eventually("the new certificate",
                        lambda: all(self.served(it) == wanted for it in daemons))

    def test_a_renewed_certificate_is_taken_up_and_a_broken_one_is_not(self):
        self.start_collector()
        analyzer = self.start_analyzer()
        before = self.served(analyzer)
        self.succeed("ca", "renew", str(self.folder), "--for", "10d")
        self.expect_in_use(self.collector, analyzer)
        self.assertNotEqual(self.served(analyzer), before)
        self.assertIn("fabricscope ca renew", self.cli("status").stdout)

        (self.folder / "server.crt").write_text(before)
        self.eventually("the complaint", lambda: self.metric(analyzer, "credentials_current") == 0)
        self.assertIn("is not the key of server.crt", self.log("analyzer"))
        self.succeed("ca", "renew", str(self.folder))
        self.eventually("the mending", lambda: self.metric(analyzer, "credentials_current") == 1)
        self.assertNotIn("starting over", self.log("analyzer") + self.log("collector"))

    def test_a_new_token_leaves_agents_connected(self):
        self.start_collector()
        connection = self.connect(self.collector, self.enrol("gpu-01", "first"))
        self.addCleanup(connection.close)
        connection.connect()
        self.succeed("ca", "token", str(self.folder), "read")
        self.expect_log("collector", "credentials have changed")
        connection.request("GET", "/v1/hello?agent=gpu-01")
        self.assertEqual(connection.getresponse().status, 200)

    def test_the_authority_is_replaced_as_the_manual_says(self):
        self.start_collector("enrolment: {certificate_days: 0.0001}")
        agent = self.start_agent()
        self.expect_ready(agent)
        (self.folder / "agent/enrol.token").unlink()
        new = self.make_authority("new")

        def trust(text):
            changes = self.log("agent").count("credentials have changed")
            for folder in (self.folder, self.folder / "agent"):
                (folder / "ca.crt").write_text(text)
            self.eventually("the agent to follow",
                            lambda: self.log("agent").count("credentials have changed") > changes)

        def renewals():
            return self.log("agent").count("has a certificate until")
        trust((self.folder / "ca.crt").read_text() + (new / "ca.crt").read_text())
        shutil.copy(new / "ca.key", self.folder)
        self.succeed("ca", "renew", str(self.folder))
        self.expect_in_use(self.collector)
        before = renewals()
        self.eventually("a renewal", lambda: renewals() > before)
        trust((new / "ca.crt").read_text())
        before = renewals()
        self.eventually("a renewal under the new authority", lambda: renewals() > before)
        self.openssl("verify", "-CAfile", new / "ca.crt", self.directory / "agent/identity.pem")


class Secrets(SecuredTest):
    def test_none_shows_in_logs_metrics_arguments_or_answers(self):
        self.start_collector("log_level: debug")
        self.start_analyzer()
        agent = self.start_agent("--config", self.write("agent.yaml", "log_level: debug"))
        self.expect_ready(agent)
        probe_key = json.loads(self.register("gpu-02", self.enrol("gpu-02", "other"))[1])[
            "plan"]["key"]["secret"]
        guess = "a-guess-that-is-nearly-right"
        seen = [self.call(self.analyzer, "GET", "/v1/status", Shown(guess))[1]]
        (self.folder / "enrol.token").write_text(f"{self.newcomer.token} {guess}\n")
        self.expect_log("collector", "enrol.token:1")
        seen += [self.cli(*it.split(), "--json").stdout
                 for it in ("probes rotate-key", "probes", "agents", "status")]
        seen += [self.call(self.collector, "GET", "/v1/log", self.reader)[1],
                 agent.request("GET", "/metrics")[1]]
        seen += [self.call(it, "GET", "/metrics", self.reader)[1]
                 for it in (self.collector, self.analyzer)]
        for role, daemon in (("agent", agent), ("collector", self.collector),
                             ("analyzer", self.analyzer)):
            seen += [self.log(role), Path(f"/proc/{daemon.process.pid}/cmdline").read_text()]
        self.assertTrue(all(seen))
        for secret in (self.admin.token, self.reader.token, self.newcomer.token, guess, probe_key,
                       "PRIVATE KEY"):
            self.assertNotIn(secret, "".join(seen))

    def test_they_are_written_for_their_owner_alone_and_never_over_an_authority(self):
        for path in self.folder.rglob("*.*"):
            self.assertEqual(stat.S_IMODE(path.stat().st_mode),
                             0o644 if path.suffix == ".crt" else 0o600, path)
        key = (self.folder / "ca.key").read_text()
        for arguments in (["init", self.folder], ["init", self.folder / "reader"],
                          ["token", self.folder / "reader", "admin"]):
            self.assertEqual(self.run_program("fabricscope", "ca", *arguments).returncode, 2)
        self.assertEqual((self.folder / "ca.key").read_text(), key)
