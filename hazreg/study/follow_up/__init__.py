"""Follow-up laid out in (start, stop] rows: split, merged with visits, or from landmarks."""
