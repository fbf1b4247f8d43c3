"""A model as a source of data: truths, stated or drawn from its prior, and the data that they would give."""
