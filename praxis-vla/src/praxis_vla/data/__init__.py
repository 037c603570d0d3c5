"""Demonstrations: from LeRobot datasets on disk to training batches."""
