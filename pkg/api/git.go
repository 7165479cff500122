package api

// Git says which branches of the remote a cluster uses.
type Git struct {
	// The branch that says what is wanted. A run refuses if HEAD lacks any of its commits.
	// Default: the remote's default branch.
	Branch string `json:"branch,omitempty"`
	// A branch that takes all commits of `kubectl pools`, for a [protected](teams.md#a-protected-branch) `branch`.
	StateBranch string `json:"state_branch,omitempty"`
}
