"""Users' data, from files to the arrays that a compiled step reads. `source.DataSource` is the way in."""
