"""`python -m textsod`."""

from textsod.commands import program

raise SystemExit(program())
