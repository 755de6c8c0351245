"""A simulated ward, loaded once and kept in a folder so that later runs can start from it."""

import shutil
import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from benchmarks.servers.processes import environment
from benchmarks.servers.wardcast import WARDCAST
from benchmarks.serving.histories import is_adult
from training.sources.simulator import current_ward
from training.sources.simulator.profile import CODE_MAP, ORIGIN

# The patients of an older ward would have had nothing charted for hours.
_KEEPS_FOR = timedelta(hours=3)
_PROFILE = f"""timezone = "{ORIGIN.timezone}"

[maps]
codes = "{CODE_MAP.name}"

[order_sets]
approve_discovered = true
"""


def patient_ids(patients: int, *, adults_only: bool = False) -> list[str]:
    return [f"demo-{n}" for n in range(1, patients + 1) if is_adult(n) or not adults_only]


@dataclass(frozen=True)
class Ward:
    folder: Path
    patients: int
    seed: int

    @classmethod
    def prepare(cls, parent: Path, patients: int, seed: int) -> "Ward":
        ward = cls(parent.absolute() / f"ward-{patients}-{seed}", patients, seed)
        if not ward._stamp.exists() or datetime.now(UTC) - ward.now > _KEEPS_FOR:
            ward._simulate()
        return ward

    @property
    def now(self) -> datetime:
        return datetime.fromisoformat(self._stamp.read_text())

    @property
    def everyone(self) -> list[str]:
        return patient_ids(self.patients)

    @property
    def adults(self) -> list[str]:
        return patient_ids(self.patients, adults_only=True)

    @property
    def site(self) -> Path:
        return self.folder / "site.toml"

    def copy_of_store(self, folder: Path) -> str:
        """The URL of a SQLite database that a run may write to."""
        return f"sqlite:///{shutil.copy(self.folder / 'ward.db', folder)}"

    def load_into(self, database_url: str) -> None:
        command = [str(WARDCAST), "load", str(self.folder / "ward.ndjson")]
        env = environment(database_url=database_url, site=self.site)
        loaded = subprocess.run(command, env=env, capture_output=True, text=True, timeout=3600)
        if loaded.returncode:
            raise RuntimeError(f"The ward did not load:\n{loaded.stdout}{loaded.stderr[-2000:]}")

    @property
    def _stamp(self) -> Path:
        return self.folder / "simulated-at"

    def _simulate(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        self.site.write_text(_PROFILE)
        (self.folder / CODE_MAP.name).write_text(CODE_MAP.text)
        now = datetime.now(UTC)
        with (self.folder / "ward.ndjson").open("wb") as file:
            for resource in current_ward(now, self.patients, self.seed):
                file.write(msgspec.json.encode(resource) + b"\n")
        self.load_into(f"sqlite:///{self.folder / 'ward.db'}")
        self._stamp.write_text(now.isoformat())
