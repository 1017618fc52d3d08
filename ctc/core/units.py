"""Times and sizes, as people read them."""


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3 * 3600 else f"{seconds / 3600:.1f} h"


def size(count: int | float) -> str:
    return f"{count / 1000:,.0f} kB" if count < 10**7 else f"{count / 10**6:,.1f} MB"


def rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
