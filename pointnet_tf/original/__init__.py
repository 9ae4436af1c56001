"""What comes from the original: its checkpoints, its log lines and the paper's published results."""
