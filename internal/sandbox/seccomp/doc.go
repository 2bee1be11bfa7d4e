// Package seccomp checks the profiles that package oci writes, and hears of the calls that they deny.
//
// A runtime hands a Listener one notify descriptor for each sandbox that it starts. The kernel then holds each
// forbidden call until the Listener has recorded and refused it. Nothing here can approve a call, and without
// a Listener the same calls fail with ENOSYS. The package needs Linux and cgo.
package seccomp
