"""The options that say what the fields are."""

from streamlearn.cli.options import option, together

record_id = option("--id", "NAME", "The field that names a record. It is copied to predictions.")

fields = together(
    option("--label", "NAME", "The label's field, or its column number.", default="label"),
    option("--positive", "VALUE", "Learn this label against all others."),
    option("--drop", "NAME", "Ignore a field. Repeats.", multiple=True),
    option("--keep", "NAME", "Use a field that looks like an id. Repeats.", multiple=True),
    option("--text", "NAME", "Read a field as words. Repeats.", multiple=True),
    option("--category", "NAME", "Read a field's numbers as names. Repeats.", multiple=True),
    option(
        "--missing", "TEXT", "What marks a gap, in place of NA and so on. Repeats.", multiple=True
    ),
    option("--default-label", "VALUE", "The label of a record that has none."),
    option("--weight", "NAME", "The field that says how much a record counts."),
    option("--root", "PATH", "Where a JSON message holds its record, as in data.row."),
    record_id,
)
