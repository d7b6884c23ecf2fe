"""The parts of the GPU check, which gpu_check.py starts. A new case goes into cases.py."""
