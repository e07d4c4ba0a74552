"""The command line: it reads the settings, wires the other packages together, and runs the embedded stack.

No Python name in any of these packages is public. The commands, settings and wire formats in the manual are.
"""

__version__ = "0.2.0"
