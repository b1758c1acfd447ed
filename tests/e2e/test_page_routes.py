"""The triage page's files and routes, and how a browser is let in."""

import base64
import http.client
import json

from .programs import ProgramTest
from .secured import SecuredTest


def basic(pair: str) -> dict[str, str]:
    return {"Authorization": "Basic " + base64.b64encode(pair.encode()).decode()}


def ask(connection: http.client.HTTPConnection, method: str, path: str,
        headers: dict[str, str]) -> http.client.HTTPResponse:
    try:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.read()
        return response
    finally:
        connection.close()


class PageRoutes(ProgramTest):
    def test_the_page_hides_no_refusal_and_its_queries_are_bounded(self) -> None:
        analyzer = self.start("analyzer", collector_url=self.start("collector").url)
        self.eventually("readiness", lambda: analyzer.request("GET", "/readyz")[0] == 200)
        page = ask(http.client.HTTPConnection("127.0.0.1", analyzer.port), "GET", "/", {})
        self.assertEqual(page.headers["Content-Type"], "text/html; charset=utf-8")
        self.assertRegex(page.headers["Content-Security-Policy"], "^default-src 'none'; ")
        self.assertNotIn("unsafe", page.headers["Content-Security-Policy"])
        for method, path, expected, cause in (
                ("GET", "/nothing", 404, "no route"), ("GET", "/web/../metrics", 404, "no route"),
                ("POST", "/", 405, "takes GET"), ("GET", "/v1/check", 405, "takes POST"),
                ("GET", "/v1/search", 400, "q must"), ("GET", "/v1/device", 400, "its name"),
                ("GET", "/v1/search?q=" + "x" * 2001, 400, "2,000 bytes"),
                ("GET", "/v1/search?q=gpu&limit=201", 400, "1 to 200"),
                ("GET", "/v1/search?q=gpu&after=-1", 400, "after"),
                ("GET", "/v1/overview?limit=0", 400, "1 to 1000"),
                ("GET", "/v1/map?host=gpu-01&job=7", 400, "one of"),
                ("GET", "/v1/map?host=gpu-%5B", 400, "gpu-["),
                ("GET", "/v1/map?switch=laef-0", 404, "the nearest is leaf-0"),
                ("GET", "/v1/map?incident=inc-0", 404, "no incident"),
                ("GET", "/v1/device?name=%FF%00", 404, "no device")):
            with self.subTest(path[:40]):
                status, body = analyzer.request(method, path)
                self.assertEqual(status, expected, body)
                self.assertIn(cause, json.loads(body)["error"])

        for method, headers, expected in (
                ("GET", {"Host": "localhost:7411", "User-Agent": "Mozilla/5.0"}, 404),
                ("GET", {"Host": "mgmt-01"}, 404),
                ("GET", {"Host": "rebound.test", "User-Agent": "Mozilla/5.0"}, 403),
                ("POST", {"Host": "rebound.test", "Origin": "http://rebound.test"}, 403),
                ("POST", {"Sec-Fetch-Site": "cross-site"}, 403)):
            self.assertEqual(ask(http.client.HTTPConnection("127.0.0.1", analyzer.port), method,
                                 "/v1/incidents/inc-0/ack", headers).status, expected, headers)

        def get(path: str) -> dict:
            return json.loads(analyzer.request("GET", path)[1])
        first = get("/v1/search?q=gpu&limit=1")
        second = get(f"/v1/search?q=gpu&limit=1&after={first['next']}")
        self.assertEqual([it["name"] for it in first["matches"] + second["matches"]],
                         ["gpu-01", "gpu-02"])
        self.assertNotIn("next", second)
        # No agent runs, and nothing may read as healthy.
        self.assertEqual(get("/v1/overview")["status"]["verdict"], "unknown")
        self.assertEqual([it["unattended"] for it in get("/v1/map")["nodes"]], [1, 1, 0])
        self.assertEqual(get("/v1/device?name=gpu-01")["cables"][0]["out"]["state"], "uncovered")


class BrowserLogIn(SecuredTest):
    def test_a_token_is_a_password_but_not_for_another_site(self) -> None:
        self.start_collector()
        analyzer = self.start_analyzer()

        def status(method: str, path: str, headers: dict[str, str]) -> int:
            return ask(self.connect(analyzer), method, path,
                       {"Content-Type": "application/json", **headers}).status
        for path in ("/", "/web/app.js", "/v1/overview", "/v1/map", "/v1/search?q=a",
                     "/v1/device?name=gpu-01"):
            refusal = ask(self.connect(analyzer), "GET", path, {})
            self.assertEqual(refusal.status, 401)
            self.assertEqual([it.split()[0] for it in refusal.headers.get_all("WWW-Authenticate")],
                             ["Basic", "Bearer"])
            self.assertEqual(status("GET", path, basic(f":{self.reader.token}")), 200)
        for user in ("", "a", "é"):  # with each length of padding
            self.assertEqual(status("GET", "/", basic(f"{user}b:{self.admin.token}")), 200)
        for wrong in (basic(f"{self.reader.token}:"), basic(f"{self.reader.token}"), basic(":"),
                      basic(f":{self.newcomer.token}"), basic(f":{self.reader.token}\0"),
                      *({"Authorization": f"Basic {it}"} for it in ("", "=", "====", "Og", "!!"))):
            self.assertEqual(status("GET", "/", wrong), 401, wrong)
        # A browser must not be led to send a token in the clear.
        plain = ask(http.client.HTTPConnection("127.0.0.1", analyzer.port), "GET", "/", {})
        self.assertEqual(plain.headers.get_all("WWW-Authenticate"), ["Bearer"])

        admin = basic(f":{self.admin.token}")
        for headers, expected in (
                (admin, 200), (basic(f":{self.reader.token}"), 403),
                (admin | {"Sec-Fetch-Site": "same-origin", "Origin": "https://proxy.test"}, 200),
                (admin | {"Origin": f"https://127.0.0.1:{analyzer.port}"}, 200),
                (admin | {"Sec-Fetch-Site": "cross-site"}, 403),
                (admin | {"Sec-Fetch-Site": "same-site"}, 403),
                (admin | {"Origin": "https://127.0.0.1"}, 403), (admin | {"Origin": "null"}, 403)):
            self.assertEqual(status("POST", "/v1/recovery/pause", headers), expected, headers)
        # An alert's link comes from another site.
        self.assertEqual(status("GET", "/", admin | {"Sec-Fetch-Site": "cross-site"}), 200)
