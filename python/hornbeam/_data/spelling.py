"""Suggestions of similarly spelled column names, for error messages."""

from collections.abc import Iterable


def find_similar_name(name: str, candidates: Iterable[str]) -> str | None:
    """Return the candidate that is closest to `name`, ignoring case and surrounding spaces."""
    from difflib import get_close_matches

    originals = {candidate.strip().casefold(): candidate for candidate in candidates}
    matches = get_close_matches(name.strip().casefold(), originals, 1)
    return originals[matches[0]] if matches else None


def suggest_name(name: str, candidates: Iterable[str]) -> str:
    """Return a clause that suggests a similar candidate, or "" if there is none."""
    match = find_similar_name(name, candidates)
    return "" if match is None else f"; did you mean {match!r}?"
