package api

// AWS says in which region the machines live.
type AWS struct {
	// Such as `eu-west-1`.
	// Required.
	Region string `json:"region"`
	// An entry of the shared config and credentials files.
	// Default: from `AWS_PROFILE`.
	Profile string `json:"profile,omitempty"`
	// The id of an image of your own. All instance types must then have its architecture.
	// Default: the official Talos image.
	AMI string `json:"ami,omitempty"`
}
