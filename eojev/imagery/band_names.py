"""What a band's name says about it, in the many ways that people and programs spell one."""

import functools
import re

TRUE_COLOUR = ("red", "green", "blue")
POLARISATIONS = ("VV", "VH", "HH", "HV")
CLOUD_BANDS = ("SCL", "QA_PIXEL", "FMASK")
QUALITY_BAND = "quality"  # an unnamed band of codes after the measurements

# In nanometres: the span of each colour, and the middle that is preferred where several bands share it.
WAVELENGTHS = {"blue": (450, 480, 515), "green": (520, 560, 590), "red": (630, 665, 690), "nir": (760, 840, 900)}
_NOT_LIGHT = {"std", "stddev", "sd", "var", "variance", "count", "mask", "qa", "ratio", "error", "uncertainty"}
# Tried in this order, so that "red edge" and "near infra-red" are not red.
_WORDS = {
    "rededge": r"red ?edge|re",
    "swir16": r"swir ?(16|1)",
    "swir22": r"swir ?(22|2)",
    "swir": r"swir|short ?wave",
    "nir": r"nir|(near ?)?infra ?red",
    "coastal": r"coastal|aerosols?|ultra ?blue|deep ?blue",
    "green_i": r"green i",
    "red": r"red|r",
    "green": r"green|g",
    "blue": r"blue|b",
}


def band_name(text: str) -> str:
    """One spelling for B4, b04 and SR_B4, and for Red and RED. Stored heads know their bands by it."""
    text = text.strip()
    if numbered := re.fullmatch(r"(?:SR_)?B0?(\d{1,2}|8A)", text, re.IGNORECASE):
        return f"B{numbered[1].upper():0>2}"
    return text.upper() if text.upper() in (*POLARISATIONS, *CLOUD_BANDS) else text.lower()


@functools.lru_cache(maxsize=1024)
def meanings(name: str | None) -> frozenset[str]:
    """The plain names that `name` stands for, itself included. `B4_Red` gives B04 and red."""
    if name is None:
        return frozenset()
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=sr|oa)_band(?=\d)", "_b", name.lower()))
    found = {name}
    if _NOT_LIGHT.intersection(words):
        return frozenset(found)
    found |= {band_name(word) for word in words if re.fullmatch(r"b(\d\d?|8a)|vv|vh|hh|hv|scl|fmask", word)}
    if colour := _colour_in_words(name) or _colour_at(wavelength_in(name)):
        found.add(colour)
    return frozenset(found)


def wavelength_in(name: str) -> float | None:
    """In nanometres, from such as `Red-668`, `665 nm` or `0.665 micrometers`."""
    if micrometres := re.search(r"(?<![\d.])([0-2]\.\d+) ?(um|\N{MICRO SIGN}m|micro)", name):
        return 1000 * float(micrometres[1])
    nanometres = re.search(r"(?<![\d.])(\d{3,4}(?:\.\d+)?) ?n(m|ano)", name)
    without_a_unit = re.search(r"(?:^|red|green|blue|nir|rho[st]|rrs)[\W_]*(\d{3})(?!\d)", name)
    number = nanometres or without_a_unit
    return float(number[1]) if number else None


def _colour_in_words(name: str) -> str | None:
    without_codes = re.sub(r"(?<![a-z])b\d+a?|band", " ", name.lower())
    words = " ".join(re.findall(r"[a-z]+|\d+", without_codes))
    for colour, spellings in _WORDS.items():
        found = re.search(rf"\b({spellings})\b", words)
        # An initial says something only where it is the whole name.
        if found and (len(found[0]) > 2 or found[0] == words):
            return colour
    return None


def _colour_at(wavelength: float | None) -> str | None:
    for colour, (shortest, _, longest) in WAVELENGTHS.items():
        if wavelength and shortest <= wavelength <= longest:
            return colour
    return None
