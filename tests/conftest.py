import os

# Test problems are small, so more threads only cost time, in this process and in the commands that it starts.
os.environ.setdefault("OMP_NUM_THREADS", "1")
