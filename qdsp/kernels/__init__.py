"""The compiled loops. They check nothing, allocate nothing and know no target.

Arrays are flat. A kernel may write past the end of a row, since a later store covers that again,
but it never writes past the end of an array that it is given. The planner's passes rely on that.
"""
