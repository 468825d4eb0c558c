"""Thin layers that put `Pipeline` inside other programs."""
