"""What the page says, as HTML. Whatever came from a visitor is escaped here."""

from collections import Counter
from html import escape

from textsod import Result
from textsod.pictures import PALETTE

from .visit import Shared

HEADER = """
<header><h1>text<span>sod</span></h1>
<p>Name what you want. Get it cut out, with alternatives, or hear that it isn't there.</p></header>
"""


def hint(text: str) -> str:
    """Quiet advice."""
    return f'<p class="hint">{escape(text)}</p>'


def problem(cause: object) -> str:
    """Why something failed."""
    text = str(cause)
    return f'<p class="problem" role="alert">{escape(text[:1].upper() + text[1:])}</p>'


def _chip(name: str, detail: str, colour: str | None = None, winner: bool = False) -> str:
    dot = f'<i style="background:{colour}"></i>' if colour else ""
    kind = "winner" if winner else "" if colour else "absent"
    star = '<b title="The most prominent">★ winner</b>' if winner else ""
    text = f"<bdi>{escape(name)}</bdi><small>{detail}</small>"
    return f'<span class="chip {kind}">{dot}{text}{star}</span>'


def answer(result: Result, suggesting: bool) -> str:
    """A chip for each label, in its colour on the overlay."""
    chips = [
        _chip(
            label,
            f"{score:.0%}",
            PALETTE[number % len(PALETTE)],
            len(result.winners) > 1 and label == result.label,
        )
        if label in result.winners
        else _chip(label, "not found")
        for number, (label, score) in enumerate(result.scores.items())
    ]
    if not chips:
        quality = f"quality {result.score:.2f}" if result.found else "not found"
        chips = [_chip("The most salient thing", quality, PALETTE[0] if result.found else None)]
    notes = [f"About this file: {result.note}."] if result.note else []
    if not result.found:
        notes.append(
            "This is what seems to be there:" if suggesting else "Try other words, or click on it."
        )
    return f'<div class="chips">{"".join(chips)}</div>{"".join(map(hint, notes))}'


def caption(result: Result, index: int) -> str:
    """Plain text, for the gallery."""
    candidate = result.candidates[index]
    label = f"{candidate.label} · " if len(result.winners) > 1 else ""
    match = "" if candidate.match is None else f" · match {candidate.match:.2f}"
    return f"{label}quality {candidate.quality:.2f}{match}"


def group(shared: Shared) -> str:
    """What was found, and in how many."""
    counts = Counter(result.label for *_, result in shared.photos if result.found)
    chips = [
        _chip(str(label), f"in {count} of {len(shared.photos)}", PALETTE[0])
        for label, count in counts.items()
    ]
    found = "".join(chips) or _chip("Something in common", "not found")
    return f'<div class="chips">{found}</div>{"".join(map(problem, shared.problems))}'
