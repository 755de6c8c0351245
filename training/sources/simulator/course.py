"""The course of an adult's stay: arrival, admission, daily rounds, and discharge or death."""

from itertools import count
from random import Random

from training.sources.simulator.facts import DAY, HOUR, SimulatedStay, SimulatedTransfer
from training.sources.simulator.illness import SimulatedIllness
from training.sources.simulator.lapses import FIRST_DAY, Lapses
from training.sources.simulator.people import SimulatedPatient, draw_scenario
from training.sources.simulator.tables import (
    COMORBIDITIES,
    RENAL_RISK,
    ROUTINE,
    Chances,
    Phase,
    Scenario,
)
from training.sources.simulator.team import Team

# The severities below which care changes.
LEAVES_ICU, IMPROVING, NEARLY_WELL, WELL = 0.65, 0.5, 0.35, 0.15
LONGEST_STAY_DAYS = 40
MOST_STAYS = 3
READMISSION_CHANCE = 0.22
HOME_DRUG_CONTINUED = 0.85


def draw_stays(rng: Random, person: SimulatedPatient, scenario: Scenario) -> list[SimulatedStay]:
    """A first stay for this reason, and any readmissions."""
    stays = [StayCourse(rng, person, scenario, day=0).run()]
    while (
        len(stays) < MOST_STAYS
        and stays[-1].disposition not in {"exp", "hosp"}
        and rng.random() < READMISSION_CHANCE * person.frailty
    ):
        day = stays[-1].day + stays[-1].left // DAY + rng.randint(4, 150)
        relapse = scenario.complaint and rng.random() < 0.5
        reason = scenario if relapse else draw_scenario(rng, person)
        stays.append(StayCourse(rng, person, reason, day).run())
    return stays


class StayCourse:
    """Simulates one adult's stay, from arrival to its end."""

    def __init__(self, rng: Random, person: SimulatedPatient, scenario: Scenario, day: int) -> None:
        if scenario.complaint:
            arrived = round(rng.triangular(0, DAY, 14 * HOUR))
            admitted = arrived + rng.randint(3 * HOUR, 7 * HOUR)
        else:
            arrived = admitted = rng.randint(6 * HOUR, 10 * HOUR)
        self._rng = rng
        self._person = person
        self._scenario = scenario
        self._stay = SimulatedStay(scenario, day, arrived, admitted)
        self._illness = SimulatedIllness(rng, person, scenario)
        self._team = Team(rng, person, self._stay, self._illness)
        self._lapses = Lapses(rng, person, self._stay, self._team)
        self._first_day_over = False
        self._milestones: dict[Phase, float] = {"improving": IMPROVING, "nearly_well": NEARLY_WELL}

    def run(self) -> SimulatedStay:
        self._arrive()
        self._admit()
        for day in count((self._team.now - 4 * HOUR) // DAY + 1):
            self._morning(day * DAY)
            recovered = self._illness.severity < WELL and self._rng.random() < 0.8
            if (recovered and not self._in_icu()) or day >= LONGEST_STAY_DAYS:
                self._discharge(day * DAY)
                break
            self._rounds()
            self._evening(day * DAY)
            if self._illness.is_fatal_today():
                self._leave(self._team.now + self._rng.randint(2 * HOUR, 9 * HOUR), "exp")
                break
        return self._stay

    def _arrive(self) -> None:
        self._wait(self._stay.arrived, 2, 10)
        self._take_vitals("weight", "height")
        self._wait(self._team.now, 15, 40)
        self._team.read_results()
        self._order("arrival")
        self._wait(self._team.now, 80, 120)
        self._team.review_results()

    def _admit(self) -> None:
        critical = self._illness.severity > self._scenario.icu_above
        self._move(self._stay.admitted, to_icu=critical)
        # A planned admission's ward orders are written after the operation.
        earliest = self._stay.admitted + (0 if self._scenario.complaint else 5 * HOUR)
        self._wait(earliest, 10, 60)
        self._team.review_results()
        self._order(
            "admission",
            dict.fromkeys(self._person.home_drugs, HOME_DRUG_CONTINUED),
            *(COMORBIDITIES[key].admission for key in self._person.comorbidities),
        )
        self._lapses.on_admission()
        if critical:
            self._order("intensive_care")

    def _morning(self, midnight: int) -> None:
        self._wait(midnight + 4 * HOUR, 0, 90)
        self._illness.pass_night(self._team.now)
        self._order("morning")
        self._wait(midnight + 6 * HOUR, 0, 40)
        self._take_vitals()
        self._wait(midnight + 8 * HOUR, 0, 120)
        self._team.review_results()

    def _rounds(self) -> None:
        severity = self._illness.severity
        self._wait(self._team.now, 15, 90)
        self._team.check_kidney_doses(RENAL_RISK.caught_daily)
        self._order("rounds")
        for phase, below in list(self._milestones.items()):
            if severity < below:
                del self._milestones[phase]
                self._team.step_down()
                self._order(phase)
        self._wait(self._team.now, 60, 4 * HOUR)
        if self._in_icu() and severity < LEAVES_ICU:
            self._move(self._team.now, to_icu=False)
        elif not self._in_icu() and severity > self._scenario.icu_above:
            self._move(self._team.now, to_icu=True)
            self._order("intensive_care")

    def _evening(self, midnight: int) -> None:
        self._wait(midnight + 18 * HOUR, 0, 60)
        self._take_vitals()
        self._wait(self._team.now, 15, 60)
        self._team.review_results()

    def _discharge(self, midnight: int) -> None:
        self._wait(midnight + 10 * HOUR, 30, 5 * HOUR)
        self._order("leaving")
        dependent = self._person.frailty**3
        destinations = {
            "home": 7,
            "snf": 1.5 * dependent,
            "rehab": 0.7,
            "hosp": 0.15 * dependent,
            "other-hcf": 0.1,
            "aadvice": 0.1,
        }
        destination = self._rng.choices(list(destinations), list(destinations.values()))[0]
        self._leave(self._team.now + self._rng.randint(HOUR, 3 * HOUR), destination)

    def _leave(self, time: int, disposition: str) -> None:
        self._wait(time, 0, 0)
        self._team.sign_off()
        self._stay.left = self._team.now
        self._stay.disposition = disposition

    def _in_icu(self) -> bool:
        return self._stay.moves[-1].unit == self._scenario.icu

    def _move(self, at: int, to_icu: bool) -> None:
        scenario = self._scenario
        self._stay.moves.append(SimulatedTransfer(at, scenario.icu if to_icu else scenario.unit))

    def _order(self, phase: Phase, *personal: Chances) -> None:
        # The scenario's and the patient's own drugs come first, so they take a group's one place.
        own = self._scenario.orders.get(phase, {})
        self._team.order(own, *personal, ROUTINE.orders.get(phase, {}))

    def _take_vitals(self, *also: str) -> None:
        now = self._team.now
        self._team.observe((*ROUTINE.vitals, *also), now, now + self._rng.randint(1, 15))

    def _wait(self, since: int, least: int, most: int) -> None:
        until = since + self._rng.randint(least, most)
        if not self._first_day_over and until > self._stay.admitted + FIRST_DAY:
            self._first_day_over = True
            self._team.wait_until(self._stay.admitted + FIRST_DAY)
            self._lapses.after_first_day()
            # Whatever came next leaves time for the first dose.
            until = max(until, self._team.now + 80)
        self._team.wait_until(until)
