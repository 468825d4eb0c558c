"""Model-labelled stand-ins for DUTS-MM and DUTS-MQ, made from ordinary masks."""
