"""Files and messages in, batches out: the one decoding that every command shares."""
