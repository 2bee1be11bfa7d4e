// Package version names this build.
package version

// Version is replaced at link time for a release.
var Version = "0.1.0"

// Images is where a release's prebuilt images are published. Only a release sets it, at link time.
var Images string
