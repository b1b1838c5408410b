"""The supervisor: a small program that starts one server, confines it and outlives it.

It runs on every start, in `python -I -S`, so it imports only light parts of the standard library
(no pathlib, typing, json or contextlib). It uses `_socket` and `_signal`, since their wrappers load
`enum` and `collections`, which would be a third of its cost.
"""
