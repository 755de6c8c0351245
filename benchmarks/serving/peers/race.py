"""Finding each peer's best setting, then timing Wardcast and the peers in turn."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from app.storage.keys import KEY_PREFIX
from benchmarks.servers.processes import NotInstalled
from benchmarks.serving import calls
from benchmarks.serving.agreement import require_same_ranking
from benchmarks.serving.calls import SERIAL, Call, WrongAnswer
from benchmarks.serving.deployment import Deployment, Setup, wait_until_warm
from benchmarks.serving.machine import SERVER_CORE, pinned
from benchmarks.serving.peak import Peak, Traffic
from benchmarks.serving.peers.lineup import Peer, PeerServer, install
from benchmarks.tables import cell, print_table

_COMPARED = 50
_HEADER = ["Server", "Setting", "Calls/s", "CPU ms a call", "p50 ms", "p99 ms"]
_RATIOS = ["Target", "Wardcast over it (range)", "The same by CPU time"]


@dataclass(frozen=True)
class Race:
    setup: Setup
    deployment: Deployment
    calls: Sequence[Call]
    expected: str
    connections: int
    rounds: int

    def report(self, title: str, peers: Sequence[Peer], environments: Path) -> None:
        with ExitStack() as stack:
            best: list[PeerServer] = []
            trials = (
                row for peer in peers for row in self._try_out(peer, environments, best, stack)
            )
            print_table(f"{title}: settings tried", _HEADER, trials)
            self._compare_answers(best)
            service = self.deployment.service
            ours = Traffic(service, service.port, service.key, self.calls, self.expected)
            ours.peak(1, self.connections)
            own, *others = self._take_turns([ours, *map(self._traffic, best)])
            self._compare_answers(best)
        rows = [["Wardcast", "default", *_medians(own), "", "", ""]]
        rows += [
            [server.name, server.setting, *_medians(peaks), *_ratios(server.peer, own, peaks)]
            for server, peaks in zip(best, others, strict=True)
        ]
        rounds = f"{self.connections} connections, median of {self.rounds} rounds"
        print_table(f"{title}: {rounds}", [*_HEADER, *_RATIOS], rows)

    def _try_out(
        self, peer: Peer, environments: Path, best: list[PeerServer], stack: ExitStack
    ) -> Iterator[Sequence[object]]:
        """Leaves the peer running with its fastest setting, and adds it to `best`."""
        try:
            python = install(peer, environments)
        except NotInstalled as error:
            yield peer.name, f"**not measured**: {error}", "", "", "", ""
            return
        rates: dict[PeerServer, float] = {}
        for setting in peer.settings:
            server = PeerServer(peer, setting, python, self.setup, self.deployment)
            stack.enter_context(closing(server))
            with pinned(SERVER_CORE):
                server.launch()
            server.wait_until_up()
            if peer.warms:
                wait_until_warm(server)
            traffic = self._traffic(server)
            traffic.peak(1, self.connections)
            peak = traffic.peak(self.setup.seconds / 2, self.connections, turn=len(rates) + 1)
            rates[server] = peak.rate
            for slower in sorted(rates, key=rates.__getitem__)[:-1]:
                slower.close()
            yield peer.name, setting, *_medians([peak])
        best.append(max(rates, key=rates.__getitem__))

    def _traffic(self, server: PeerServer) -> Traffic:
        key = self.deployment.service.key
        wrapped = [server.peer.wrap(call, key) for call in self.calls]
        return Traffic(server, server.port, key, wrapped, self.expected)

    def _take_turns(self, entrants: Sequence[Traffic]) -> list[list[Peak]]:
        peaks: list[list[Peak]] = [[] for _ in entrants]
        audited = sum(SERIAL not in call.body for call in self.calls) / len(self.calls)
        order = list(zip(entrants, peaks, strict=True))
        for turn in range(self.rounds):
            for traffic, results in reversed(order) if turn % 2 else order:
                before = self.deployment.last_audit_entry()
                results.append(traffic.peak(self.setup.seconds, self.connections, turn))
                # A short stretch of a mix can hold more than its share of writes.
                due = results[-1].requests * (1 if audited == 1 else audited / 2)
                if self.deployment.last_audit_entry() - before < due:
                    raise WrongAnswer(f"{traffic.server.name} did not audit its answers")
        return peaks

    def _compare_answers(self, servers: Sequence[PeerServer]) -> None:
        adults, at = self.setup.ward.adults, datetime.now(UTC).isoformat()
        asks = [calls.medications(each, at=at) for each in adults[:: len(adults) // _COMPARED + 1]]
        # The service drops a connection that has been idle for long.
        self.deployment.connection.close()
        answers = [self.deployment.connection.ask(call) for call in asks]
        for server in servers:
            for call, ours in zip(asks, answers, strict=True):
                require_same_ranking(ours, server.ask(call), f"Wardcast and {server.name}")
            if server.submit(asks[0], f"{KEY_PREFIX}unknown")[0] == 200:
                raise WrongAnswer(f"{server.name} answered without a valid key")
        keys = self.deployment.redis.client.scan_iter("wardcast:*:state", count=1000)
        if len({key.split(b":")[1] for key in keys}) != 1:
            raise WrongAnswer("The servers do not share their state: did the code change mid-run?")


def _medians(peaks: Sequence[Peak]) -> list[object]:
    figures = ((peak.rate, peak.cpu_ms, peak.p50_ms, peak.p99_ms) for peak in peaks)
    return [statistics.median(column) for column in zip(*figures, strict=True)]


def _ratios(peer: Peer, own: Sequence[Peak], theirs: Sequence[Peak]) -> list[object]:
    pairs = list(zip(own, theirs, strict=True))
    by_rate = [ours.rate / other.rate for ours, other in pairs]
    by_cpu = statistics.median(other.cpu_ms / ours.cpu_ms for ours, other in pairs)
    spread = f"{cell(min(by_rate))} to {cell(max(by_rate))}"
    judge = peer.target.judge
    return [peer.target, f"{judge(statistics.median(by_rate))}; {spread}", judge(by_cpu)]
