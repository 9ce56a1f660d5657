"""The operators of .tflite files. Only models call them."""
