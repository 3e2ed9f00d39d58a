"""The benchmark of single tables: lookups and loading."""
