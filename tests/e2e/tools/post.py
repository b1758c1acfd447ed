"""Posts standard input to a URL as JSON, and prints the reply. Any refusal is a failure."""

import sys
from urllib.request import ProxyHandler, Request, build_opener

if __name__ == "__main__":
    request = Request(sys.argv[1], sys.stdin.buffer.read(), {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=20) as response:
        sys.stdout.buffer.write(response.read())
