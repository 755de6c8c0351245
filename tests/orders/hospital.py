"""Sites, events and views for the tests of orders."""

from dataclasses import replace

from app.safety import Safety
from app.site import Site
from app.site.fields import SiteFile
from app.site.profile import OrderSetSettings, SiteProfile
from app.tasks.orders import OrdersTask
from app.tasks.task import PatientView
from app.timeline.clock import HOUR
from app.timeline.events import Event, Kind
from app.timeline.replay import Cursor

START = 1_700_000_000.0
HEADER = "set_id,title,kind,system,code,name,route,default\n"


def site_with(files=None, **settings):
    catalogue = tuple(SiteFile(name=name, text=text) for name, text in (files or {}).items())
    return Site(SiteProfile(order_sets=OrderSetSettings(catalogue=catalogue, **settings)))


def without_catalogue(cohort):
    profile = cohort.site.profile.model_copy(update={"order_sets": OrderSetSettings()})
    return replace(cohort, site=Site(profile))


def task_for(bundle, site=None):
    site = site or Site(bundle.manifest.site)
    return OrdersTask(bundle, site, Safety(site))


def view_of(task, events, time, drafts=()):
    encoder = task.encoder(None)
    chart = Cursor(events, [encoder]).advance_to(time)
    return PatientView("p", time, chart, chart, {task.name: encoder.save()}, drafts)


def event(hour, kind, code, category="", display=""):
    source = "Encounter/1" if kind in (Kind.ENCOUNTER_START, Kind.ENCOUNTER_END) else f"X/{hour}"
    return Event(START + hour * HOUR, kind, code, source, display or code, category=category)


def drug(hour, code):
    return event(hour, Kind.MEDICATION_ORDER, code)


def lab(hour, code, display=""):
    return event(hour, Kind.ORDER, code, "lab", display)
