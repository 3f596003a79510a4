"""What every benchmark suite shares: workloads, libraries, timing and reports."""
