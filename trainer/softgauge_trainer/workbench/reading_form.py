"""The keys of `[[data]]`, as the fields of a form."""

from softgauge_trainer.history.zones import zone_named
from softgauge_trainer.workbench import fields
from softgauge_trainer.workbench.fields import Field

FOUND = "From the file"
READING = [
    Field("timezone", "Time zone", "Plant time", "Of times that name none.", zone_named),
    Field(
        "date_order",
        "Order of dates",
        FOUND,
        choices={"dmy": "Day first: 31/01/2024", "mdy": "Month first: 01/31/2024", "ymd": "Year first"},
    ),
    Field("decimal", "Decimal sign", FOUND, choices={"point": "Point: 1,234.5", "comma": "Comma: 1.234,5"}),
    Field("missing", "Stands for no value", "Nothing", "Such as -9999, Bad.", fields.several()),
    Field("time_column", "Column of times", FOUND, read=fields.one_or_several),
    Field("sheet", "Sheet", "All with data"),
    Field(
        "change_only",
        "An empty cell is",
        FOUND,
        read=fields.truth,
        choices={"true": "Unchanged", "false": "Missing"},
        implied="",
    ),
    Field("encoding", "Text encoding", FOUND, "Such as gbk or cp1251."),
    Field("shifts", "Hours of shifts", FOUND, "Night = 00:00-08:00; Day = 08:00-16:00", fields.pairs()),
]
LAYOUT = [
    Field("separator", "Between columns", FOUND, "Such as ; or |."),
    Field("header_rows", "Rows with the names", FOUND, "Such as 1, 2.", fields.several(fields.number)),
    Field("unit_row", "Row with the units", FOUND, "0 for none.", fields.number),
    Field("first_row", "First row of values", FOUND, read=fields.number),
    Field(
        "series_columns",
        "Columns that name the tag",
        FOUND,
        "Where all tags share one column of values.",
        fields.several(),
    ),
    Field(
        "quality",
        "Quality columns",
        FOUND,
        "With their good entries: Status = Good, 192",
        fields.pairs(fields.several()),
    ),
    Field("day_start", "A date's day begins at", FOUND, "For a production day, such as 08:00."),
    Field("unit_columns", "Columns that give the unit", FOUND, read=fields.several()),
    Field("skip_columns", "Columns to leave out", "None", read=fields.several()),
    Field("suffix", "Add to each tag's name", "Nothing", "To keep two units' tags apart."),
]
