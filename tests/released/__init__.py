"""A program that follows release 0dd2030's user docs keeps working, and what it stored opens whole.

These tests hold what those docs name or describe, and nothing else: additions pass, and removals and renames fail.
They pass on that release's own code too. Never loosen one; a new release adds its own beside them.
"""
