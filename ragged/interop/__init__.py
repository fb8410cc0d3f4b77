"""Conversion to and from other libraries' arrays, and reading and writing files.

Each of those libraries is an optional dependency, which is imported when it is first needed.
"""
