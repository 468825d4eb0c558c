"""The Gradio demo. It installs as `textsod.demos`."""
