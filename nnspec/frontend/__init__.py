"""From a syntax tree to a checked network: scopes, expressions, imports and argument binding."""
