"""The parts of `Guard`. docs/architecture.md says how they fit together."""
