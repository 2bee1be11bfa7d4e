package runtimes

// Recipe turns the base image, Debian 13 slim, into a runtime's image.
// Recipes that begin with the same steps share those layers.
type Recipe struct {
	Steps []Step
	// Env holds NAME=value pairs for the steps and for the image's configuration.
	Env []string
}

// Step is one layer of an image. Its parts run in the order of the fields.
type Step struct {
	// Title is shown as progress.
	Title string
	// Apt lists Debian packages, installed without those that they only recommend.
	Apt []string
	// Backports lists Debian packages to take from the release's backports, with only those dependencies that they need from there.
	Backports []string `json:",omitempty"` // A step without them keeps the key of its stored layer.
	// Npm lists packages whose contents are unpacked, for Script alone, into /ctrbox/call/npm.
	// The key is a GOARCH, the value name@version.
	Npm map[string]string
	// Wheel names a PyPI package, as name==version, whose wheel for the image's architecture is
	// unpacked, for Script alone, into /ctrbox/call/wheel.
	Wheel string
	// Script runs as root under "sh -eu", with the host's registry settings in its environment.
	Script string
}
