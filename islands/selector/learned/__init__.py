"""What a selector has learned, as rules: for its `repr`, the report and the export."""
