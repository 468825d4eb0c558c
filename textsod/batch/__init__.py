"""Many photos to many files: what to do (`jobs`), doing it (`work`), and the record (`log`)."""
