"""Plans, and the compiler that makes a program for the kernels of one. It needs no TensorFlow."""
