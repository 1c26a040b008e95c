"""Tables: text or Parquet -> cells (`table`) -> typed columns (`columns`) -> features (`schema`, `training`)."""
