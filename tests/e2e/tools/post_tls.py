"""post_tls.py CREDENTIALS URL JSON: posts over TLS, with the admin token of that folder."""

import ssl
import sys
from pathlib import Path
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener


def main(folder: Path, url: str, body: str) -> None:
    token = (folder / "admin.token").read_text().split()[0]
    context = ssl.create_default_context(cafile=folder / "ca.crt")
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=context))
    opener.open(Request(url, body.encode(), headers), timeout=20).close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
