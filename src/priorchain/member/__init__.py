"""What a member runs: reading records, learning and judging, and using what was agreed."""
