"""Files, on a local disk or on S3."""
