"""What users compute from series and results."""
