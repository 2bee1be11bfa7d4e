// Package soak is a test that sends mixed calls to two servers while it kills them, their shims and
// their containerd at random. It also cancels calls, and damages stored files.
// `make test` runs it briefly, and `make soak` in full.
//
// The seed fixes each caller's choices and the order of the kills, but not how they interleave.
package soak
