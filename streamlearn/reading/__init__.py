"""Files and messages in, batches out: the one decoding that every command shares.

    files, formats/   bytes → chunks    compression, encoding, dialect, rows; resumable
    parsing/          chunks → cells    what each value is; no state, so it can run ahead
    decoder           cells → batches   labels, fields left out, notices; saved in checkpoints

The kernels only save time: what they decline is read by polars or msgspec, with the same result.
"""
