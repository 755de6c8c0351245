"""Estimates of kidney function. Creatinine is in mg/dL throughout."""

import math

_CM_PER_INCH = 2.54


def ckd_epi_2021(creatinine: float, age_years: int, female: bool) -> float:
    """An adult's eGFR in mL/min/1.73 m2 (Inker 2021)."""
    knee, below_knee = (0.7, -0.241) if female else (0.9, -0.302)
    ratio = creatinine / knee
    egfr = 142 * math.pow(ratio, below_knee if ratio < 1 else -1.2) * 0.9938**age_years
    return egfr * 1.012 if female else egfr


def cockcroft_gault(creatinine: float, age_years: int, weight_kg: float, female: bool) -> float:
    """Creatinine clearance in mL/min, the measure most US labels dose by."""
    clearance = max(140 - age_years, 0) * weight_kg / (72 * creatinine)
    return clearance * 0.85 if female else clearance


def bedside_schwartz(creatinine: float, height_cm: float) -> float:
    """The eGFR of a child aged 1 to 16, in mL/min/1.73 m2."""
    return 0.413 * height_cm / creatinine


def ideal_weight(height_cm: float, female: bool) -> float:
    """In kilograms (Devine 1974)."""
    return (45.5 if female else 50.0) + 2.3 * max(height_cm / _CM_PER_INCH - 60, 0)


def dosing_weight(weight_kg: float, height_cm: float | None, female: bool) -> float:
    """Actual weight, or adjusted weight above 120% of the ideal weight."""
    if height_cm is None:
        return weight_kg
    ideal = ideal_weight(height_cm, female)
    return ideal + 0.4 * (weight_kg - ideal) if weight_kg > 1.2 * ideal else weight_kg


def body_surface(weight_kg: float, height_cm: float) -> float:
    """In square metres (Mosteller 1987)."""
    return math.sqrt(weight_kg * height_cm / 3600)
