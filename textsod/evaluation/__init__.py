"""`textsod eval` and `textsod bench`. Inference never imports this package."""
