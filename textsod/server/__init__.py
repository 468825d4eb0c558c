"""`textsod serve`: the model over HTTP. It reads only what is posted, and never a path or a URL."""
