"""What the gateway read and published, kept on disk.

The record is a folder of segments, which are append-only files of checksummed frames (`segments`). A segment
belongs to one of three streams:

- `ticks`: a row for each tick of one period, with a column for each tag and for each field of each estimate;
- `summaries`: a row for every five minutes of the same, from which long trends and health figures are cheap;
- `references`: what became of each occasional result.

`recorder` writes them and `reader` reads them, from another thread or process and without a lock.
"""
