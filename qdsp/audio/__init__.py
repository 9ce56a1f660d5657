"""Sound files, the front ends that make features of them, and a model behind one."""
