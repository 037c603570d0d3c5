"""A study: from one file to a report that says what one change did."""
