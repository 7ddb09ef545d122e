"""TensorFlow's file systems as stores, and boto3 as one of those."""
