"""An MCP server that answers questions about CSV, TSV, Parquet and Excel files."""
