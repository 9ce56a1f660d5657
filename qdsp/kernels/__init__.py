"""The compiled loops. They check nothing, allocate nothing and know no target.

Arrays are flat. A kernel may write up to a vector past the end of a row, since a later store
covers that again; `load` and `store` never pass the end of the array itself.
"""
