"""Records that need every rule of reading, and the options that go with them."""

import random

OPTIONS = "--label case.outcome --id ref --drop secret --text note --category plan --missing=-1"
_WORDS = ["refund", "Thanks", "ÄRGER", "late", "broken", "great", "谢谢"]


def raw_records(count, seed=0, outcomes=("fine", "fraud")):
    rng = random.Random(seed)
    records = []
    for number in range(count):
        amount, plan, words = rng.gauss(50, 20), rng.choice([1, 2, 3]), rng.sample(_WORDS, 3)
        risk = abs(amount - 50) / 20 + (plan == 2) + ("refund" in words) + rng.gauss(0, 0.3)
        outcome = outcomes[min(int(risk / 1.5 * (risk > 0)), len(outcomes) - 1)]
        day = rng.randint(1, 28)
        record = {
            "ref": f"r{seed}-{number}",
            "session": f"s{rng.getrandbits(60):x}z",
            "secret": outcome,
            "amount": rng.choice([round(amount, 2)] * 8 + [None, -1, str(round(amount, 1))]),
            "plan": plan,
            "note": ", ".join(words) + "!",
            "when": f"{day:02}/05/2024 {rng.randint(0, 23):02}:15",
            "user": {"town": rng.choice("xyz"), "tags": rng.sample("abc", 2), "at": [day, 0.5]},
            "case": {"outcome": outcome, "desk": rng.choice("pq")},
        }
        if rng.random() < 0.1:
            del record["user"]
        records.append(record)
    return records
