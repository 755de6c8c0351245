"""The hierarchy of ICD diagnosis codes, which are written like `icd10:I509`."""

_CATEGORY_LENGTH = 3
_LONGEST_ANCESTOR = 7


def is_icd_diagnosis(code: str) -> bool:
    return code.startswith(("icd9:", "icd10:"))


def icd_category(code: str, *, cut_e_codes: bool = False) -> str:
    """The category that an ICD code falls under: `icd10:I50` for `icd10:I509`.

    A category has three characters, except for ICD-9's external causes, which have an E and three
    digits. `cut_e_codes` cuts those to three characters too, for models that were trained so.
    """
    system, _, rest = code.partition(":")
    keeps_e_code = system == "icd9" and rest.startswith("E") and not cut_e_codes
    return f"{system}:{rest[: _CATEGORY_LENGTH + keeps_e_code]}"


def with_ancestors(code: str) -> list[str]:
    """A code and, for an ICD diagnosis, each code above it as far as its category."""
    if not is_icd_diagnosis(code):
        return [code]
    longest = min(len(code) - 1, code.index(":") + 1 + _LONGEST_ANCESTOR)
    return [code, *(code[:n] for n in range(longest, len(icd_category(code)) - 1, -1))]
