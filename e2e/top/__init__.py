"""`quorate top` under real load, slow disks and frozen members."""
