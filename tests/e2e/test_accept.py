"""`accept` given bad input, and with an analyzer that cannot help."""

import json
import socket

from .programs import ProgramTest


class Accept(ProgramTest):
    def test_bad_flags_are_named_before_the_analyzer_is_asked(self) -> None:
        for flags, cause in (([], "--for is required"),
                             (["--for", "soon"], "--for: 'soon' is not a length"),
                             (["--for", "0s"], "from 1 s to 30 days"),
                             (["--for", "1h", "--min-load", "150%"], "--min-load: '150'"),
                             (["--for", "1h", "--max-errors", "nan"], "--max-errors: 'nan'"),
                             (["--for", "1h", "--max-gap", "1h"], "shorter than the run"),
                             (["--for", "1h", "--require", "speed,flap"], "no criterion 'flap'"),
                             (["--for", "1h", "gpu-[2"], "gpu-[2")):
            with self.subTest(flags):
                outcome = self.run_program("fabricscope", "accept", "gpu-01", *flags)
                self.assertEqual((outcome.returncode, outcome.stdout), (2, ""))
                self.assertIn(cause, outcome.stderr)

    def test_a_short_run_gives_up_on_an_analyzer_that_hangs(self) -> None:
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        outcome = self.run_program("fabricscope", "accept", "gpu-01", "--for", "1s", "--analyzer",
                                   f"http://127.0.0.1:{listener.getsockname()[1]}")
        self.assertEqual((outcome.returncode, outcome.stdout), (1, ""))
        self.assertIn("cannot ask the analyzer", outcome.stderr)

    def test_many_hosts_with_no_agents_are_all_untested(self) -> None:
        hosts = [f"gpu-{number:03}" for number in range(150)]
        links = [{"a": {"device": host, "port": "absent0"}, "b": {"device": "leaf", "port": host}}
                 for host in hosts]
        links.append({"a": {"device": "leaf", "port": "up"}, "b": {"device": "spine", "port": "1"}})
        self.topology = self.write("many.json", json.dumps({
            "version": 1, "links": links,
            "devices": [*({"name": it, "role": "host"} for it in hosts),
                        *({"name": it, "role": "switch"} for it in ("leaf", "spine"))]}))
        analyzer = self.start("analyzer", collector_url=self.start("collector").url)
        self.eventually("evidence", lambda: analyzer.request("GET", "/readyz")[0] == 200)
        outcome = self.run_program("fabricscope", "accept", "gpu-[000-149]", "--for", "1s",
                                   "--json", "--analyzer", analyzer.url)
        result = json.loads(outcome.stdout)
        self.assertEqual((outcome.returncode, result["hosts"], result["untested"]), (3, hosts, 151))

        for query, status in (("", 400), ("hosts=leaf", 400), ("hosts=gpu-[000-999]", 400),
                              ("hosts=gpu-001&since=-1", 400), ("hosts=gpu-001&uplinks=no", 400),
                              ("hosts=gpu-999", 404), ("hosts=gpu-999&skip_unknown=true", 200)):
            with self.subTest(query):
                self.assertEqual(analyzer.request("GET", f"/v1/acceptance?{query}")[0], status)
