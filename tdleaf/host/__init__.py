"""One machine's processes: opening a run, launching its roles and supervising them."""
