"""HTML pages and annotated videos."""
