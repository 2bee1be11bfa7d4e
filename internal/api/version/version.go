// Package version names this build.
package version

// Version is replaced at link time for a release.
var Version = "0.1.0"
