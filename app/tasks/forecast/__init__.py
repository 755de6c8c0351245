"""The parts that every forecast of an event in an inpatient stay is served with."""
