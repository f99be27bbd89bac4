"""One file per op: its public function, its registration with torch, and its launch."""
