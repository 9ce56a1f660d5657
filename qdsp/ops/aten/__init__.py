"""The plain PyTorch operators that exported programs contain. Only models call them."""
