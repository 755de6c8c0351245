"""Reads that span a whole record or the whole hospital: census, timeline and audit log."""
