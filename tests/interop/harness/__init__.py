"""Lets software that shares no code with Circlet judge its files.

A case is a model with a right answer from outside (cases, exports). The tools convert it (tools), a runtime runs the
result (runtimes), and its structure is read with Samsung's own bindings (circle_file).
"""
