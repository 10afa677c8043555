"""Development tools. docs/architecture.md says when to run each."""
