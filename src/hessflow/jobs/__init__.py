"""One jobflow Maker per job."""
