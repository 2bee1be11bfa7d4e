//go:build !linux

package config

// defaultPackages has none to give: only the server, on Linux, loads the settings.
func defaultPackages() Packages { return Packages{} }
