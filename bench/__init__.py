"""Circlet's speed beside that of other software. docs/performance.md gives the method."""
