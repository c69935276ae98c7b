"""Areas in the unit that suits their size."""


def area_unit(square_metres: float) -> tuple[str, float]:
    """Its name, and how many square metres it has."""
    if square_metres > 1e8:
        return "km2", 1e6
    return ("ha", 1e4) if square_metres > 1e5 else ("m2", 1)
