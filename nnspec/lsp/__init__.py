"""Help while a spec is written: the formatter and the language server."""
