"""The networks. They take and return tensors; docs/architecture.md has the map."""
