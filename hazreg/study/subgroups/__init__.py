"""A treatment's hazard ratio within subgroups."""
