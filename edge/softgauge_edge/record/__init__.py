"""What the gateway read and published, kept on disk.

These are the journal's ticks. The record is a folder of segments, which are append-only files of checksummed
frames (`segments`). SQLite would write each of these bytes to flash twice. A segment belongs to one of two
streams:

- `ticks`: a row for each tick of one period, with a column for each tag and for each field of each estimate;
- `summaries`: a row for every five minutes of the same, from which long trends and health figures are cheap.

`recorder` writes them and `reader` reads them, from another thread or process and without a lock. Ticks
pack well only in batches, so until then their readings are in `drafts`.
"""
