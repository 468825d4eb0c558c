"""`python -m textsod`."""

from textsod.commands import main

raise SystemExit(main())
