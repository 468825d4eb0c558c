"""`textsod train`. Inference never imports this package."""
