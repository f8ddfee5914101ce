"""Query-side analysis: everything that is derived from stored documents."""
