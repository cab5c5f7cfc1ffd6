"""Whether the records given to `predict` have the fields and the values that training had."""

from collections import Counter
from collections.abc import Collection

from streamlearn.errors import StreamlearnError, listed, quoted
from streamlearn.fields.contents import Contents
from streamlearn.fields.survey import KNOWN_KEYS, Profile
from streamlearn.fields.terms import TIME_PART
from streamlearn.records.keys import category_key, number_key
from streamlearn.records.timestamps import HOUR, WEEKDAY

_ENOUGH = 1000
_FEWEST_TO_REFUSE = 10
_MOST_NOTICES = 10
_SYNONYMS = [("1", "true", "t", "yes", "y"), ("0", "false", "f", "no", "n")]


class Familiarity:
    """Watches each field until it has a value that the model can use."""

    def __init__(
        self, profiles: dict[str, Profile], needed: Collection[str], timestamps: Collection[str]
    ) -> None:
        self.unseen, self._timestamps = set(needed), set(timestamps)
        self._profiles = {name: profiles[name] for name in needed if name in profiles}
        self._profiles |= {
            name: Profile("timestamps") for name in timestamps if name not in profiles
        }
        self._strangers: dict[str, set[str | float]] = {}
        self._records: Counter[str] = Counter()

    def watch(self, contents: Contents) -> None:
        """Raises `StreamlearnError` as `check` does, once there are enough records."""
        if not self._profiles and not self.unseen:
            return
        (numeric, texts), terms = contents.present, contents.terms
        self.unseen -= {*numeric, *texts}
        timed = {n.rpartition(".")[0] for n, own in texts.items() if TIME_PART in terms.kinds[own]}
        self.unseen -= timed
        for name in self._profiles.keys() & {*numeric, *texts, *timed}:
            profile = self._profiles[name]
            has_known_text = name in texts and profile.knows(terms, texts[name])
            has_known_time = name in timed and name in self._timestamps
            if has_known_text or has_known_time or (name in numeric and profile.numbers):
                del self._profiles[name]
                self._strangers.pop(name, None)
            elif self._records[name] < _ENOUGH:
                records = map(contents.record, range(min(len(contents), _ENOUGH)))
                given = [name, f"{name}.{HOUR}", f"{name}.{WEEKDAY}"] if name in timed else [name]
                values = [record[field] for record in records for field in given if field in record]
                self._records[name] += len(values)
                self._strangers.setdefault(name, set()).update(values)
                if self._records[name] >= _ENOUGH:
                    self.check()

    def check(self) -> list[str]:
        """Notices of fields with only new values. Raises if one has changed kind or spelling."""
        notices = []
        for name, strangers in sorted(self._strangers.items()):
            profile = self._profiles[name]
            what = f"Field {quoted(name)} holds {listed(sorted(strangers, key=str), 4)}"
            if strangers and self._has_changed(name, profile, strangers):
                raise StreamlearnError(
                    f"{what}, but the model was trained on {profile.kind} written otherwise, so it "
                    "would ignore the field. Write it as in training, or leave it empty"
                )
            if strangers and len(profile.keys or ()) < KNOWN_KEYS:
                notices.append(f"{what} and nothing that training had, so it has no effect.")
        return notices[:_MOST_NOTICES]

    def _has_changed(self, name: str, profile: Profile, strangers: set[str | float]) -> bool:
        texts = [value for value in strangers if isinstance(value, str)]
        spellings = {f"{v:g}" if isinstance(v, float) else str(v).lower() for v in strangers}
        spellings |= {word for words in _SYNONYMS if spellings & set(words) for word in words}
        variants = {case(text) for text in spellings for case in (str, str.upper, str.title)}
        field = number_key(name)
        if {category_key(field, text) for text in variants} & set(profile.keys or ()):
            return True
        if profile.keys == []:  # only numbers, which true and false are
            yes_or_no = all(text.lower() in _SYNONYMS[0] + _SYNONYMS[1] for text in texts)
            return yes_or_no or self._records[name] >= _FEWEST_TO_REFUSE
        # Dates and serial numbers are new in the nature of things, and so may one value be.
        words = [text for text in texts if not any(map(str.isdigit, text))]
        renamed = len(words) > 1 and len(profile.keys or ()) < KNOWN_KEYS
        return self._records[name] >= _FEWEST_TO_REFUSE and (renamed or not texts)
