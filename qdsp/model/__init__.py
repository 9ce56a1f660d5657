"""One graph form for every file format: prepare once, run many times."""
