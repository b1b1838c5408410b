"""Porthole: a terminal client for several MCP servers at once.

Each layer imports only those below it, and import-linter checks that:

    cli                 commands, listed in cli/options.py; the process behind `up`
    ui, gateway         the screen, which alone imports Textual; `serve`
    workspace           puts the parts together, for the front ends
    agent               conversations, export and replay
    calls               the only path to a server, and to the model
    gate, connections, store, results
                        decisions and masks; MCP; SQLite; reading results
    schema              JSON Schema
    confine             processes, seccomp, Landlock, namespaces and the proxy
    secrets, faults     finding credentials; reporting the unexpected
    config, events      settings, restrictions and trust; typed events
    models              plain data

Textual is pinned, since ui/textual_internals.py uses its insides.

To start quickly, the screen paints before the core is imported, and servers are spawned before the
rest is. So package `__init__` files import nothing, and heavy libraries load at their first use.
"""

__version__ = "0.3.1"
