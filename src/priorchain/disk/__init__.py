"""Files that survive a crash, and locks that die with their process."""
