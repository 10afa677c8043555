"""The `voxlib` command."""
