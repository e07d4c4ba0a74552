"""Pure rules over the structs: what is a valid order, how a snapshot is put together, and when it may be trusted."""
