"""The text-free side of textsod: the saliency encoder, and how frozen encoders load and run."""
