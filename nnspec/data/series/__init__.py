"""Time series: tables whose rows are ordered in time and read in windows."""
