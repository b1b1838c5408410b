#!/bin/sh
# Install the servers that tests/real/ runs, with their programs in DIR/bin. Needs npm and uv.
# With `all`, also the large ones. Those need Chromium and PostgreSQL from the system.
set -eu
mkdir -p "${1:?usage: install.sh DIR [all]}"
folder=$(cd "$1" && pwd)
export UV_TOOL_DIR="$folder/python" UV_TOOL_BIN_DIR="$folder/bin"

from_npm() {
    npm install --global --prefix "$folder" --ignore-scripts --no-audit --no-fund \
        --loglevel error "$@"
}

from_npm @modelcontextprotocol/server-everything@2026.8.31 \
    @modelcontextprotocol/server-filesystem@2026.8.31 \
    @modelcontextprotocol/server-memory@2026.8.31
for server in mcp-server-git==2026.10.19 mcp-server-time==2026.10.19 mcp-grafana==2.1.1; do
    uv tool install --quiet --compile-bytecode "$server"
done
uv tool install --quiet --compile-bytecode mcp-server-sqlite==2025.4.25 --with 'mcp<2'

if [ "${2:-}" = all ]; then
    from_npm @playwright/mcp@0.0.88 @modelcontextprotocol/server-postgres@0.6.2
    uv tool install --quiet jupyter-mcp-server==2.2.4 --with-executables-from jupyterlab \
        --with jupyter-collaboration --with ipykernel --with httpx
fi
