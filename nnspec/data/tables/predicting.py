from nnspec.data.tabular import part_from_file, part_from_values  # noqa: F401
