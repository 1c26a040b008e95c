"""Pictures of networks and runs: SVG and HTML that stand alone, with no script and nothing to fetch."""
