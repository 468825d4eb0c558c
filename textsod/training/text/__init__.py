"""Training the text model."""
