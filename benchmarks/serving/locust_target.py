"""Serves a simulated ward until standard input ends. It prints the URL and a key, on one line."""

import select
import signal
import sys
from contextlib import ExitStack, redirect_stdout

from benchmarks.serving.deployment import deploy, parser_for, set_up

_LONGEST_SECONDS = 24 * 3600


def main() -> None:
    options = parser_for("locust_target", __doc__, patients=1000).parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with ExitStack() as stack:
        with redirect_stdout(sys.stderr):
            deployment = stack.enter_context(deploy(stack.enter_context(set_up(options))))
        print(deployment.service.url, deployment.service.key, flush=True)
        select.select([sys.stdin], [], [], _LONGEST_SECONDS)


if __name__ == "__main__":
    main()
