part_from_file = part_from_values = None
