"""What Git knows of a session's work: its changes, its branch, and what its worktree holds."""
