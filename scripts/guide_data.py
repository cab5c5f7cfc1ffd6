"""Write the made-up files that the guides use into the current folder.

python -m scripts.guide_data
"""

import csv
import random
from collections.abc import Iterable
from pathlib import Path

Row = dict[str, object]

_SHOPS = ("grocery", "fuel", "fashion", "travel", "electronics")
REQUESTS = {
    "billing": (
        "I was charged twice",
        "the invoice shows the wrong amount",
        "I want a refund",
        "my card was declined",
    ),
    "delivery": (
        "my parcel is late",
        "the courier left it at the wrong address",
        "tracking has not moved for days",
        "the box arrived damaged",
    ),
    "account": (
        "I forgot my password",
        "the login code never comes",
        "I want to change my email address",
        "my profile is locked",
    ),
}
_OPENINGS = ("Hello,", "Hi there,", "Good morning,", "Sorry, but", "Once again")
_ENDINGS = ("Please help.", "Thanks.", "It is urgent!", "What can I do?", "Call me back.")


def payments(rng: random.Random, numbers: range, flagged: float = 0.0) -> Iterable[Row]:
    """About 1% are fraud, mostly large ones from new devices. `flagged` mislabels a share."""
    for number in numbers:
        amount, shop = round(rng.lognormvariate(3.5, 1), 2), rng.choice(_SHOPS)
        device = "new" if rng.random() < 0.1 else "known"
        risk = 0.002
        if device == "new" and amount > 100:
            risk = 0.9 if shop in ("travel", "electronics") else 0.4
        fraud = "yes" if rng.random() < max(risk, flagged) else "no"
        yield {"payment": number, "amount": amount, "shop": shop, "device": device, "fraud": fraud}


def tickets(rng: random.Random, count: int) -> Iterable[Row]:
    """2% have gone to a team at random."""
    teams = list(REQUESTS)
    for number in range(1, count + 1):
        team = rng.choice(teams)
        words = [rng.choice(_OPENINGS), f"{rng.choice(REQUESTS[team])}.", rng.choice(_ENDINGS)]
        team = rng.choice(teams) if rng.random() < 0.02 else team
        yield {"ticket": number, "message": " ".join(words), "team": team}


def write(name: str, rows: Iterable[Row]) -> None:
    table = list(rows)
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(table[0]))
        writer.writeheader()
        writer.writerows(table)
    print(f"Wrote {name}: {len(table):,} records")


if __name__ == "__main__":
    rng = random.Random(0)
    write("payments-past.csv", payments(rng, range(50_000)))
    write("payments-today.csv", payments(rng, range(50_000, 55_000)))
    write("payments-mislabelled.csv", payments(rng, range(55_000, 57_000), flagged=0.5))
    write("tickets.csv", tickets(rng, 5000))
