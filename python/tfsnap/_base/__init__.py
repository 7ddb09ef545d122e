"""What every other folder uses: errors, specs, arguments and TensorFlow's private API."""
