package client

import (
	"regexp"
	"strings"
)

// ErrorCode is a class of error. Test for one with errors.Is.
type ErrorCode string

// The classes of error. Code that fails or times out is no error: its Result says so.
const (
	ErrInvalidArgument ErrorCode = "invalid_argument"
	ErrNotFound        ErrorCode = "not_found"
	ErrAlreadyExists   ErrorCode = "already_exists"
	ErrPaused          ErrorCode = "paused"
	ErrBusy            ErrorCode = "busy"
	ErrTooLarge        ErrorCode = "too_large"
	ErrBlocked         ErrorCode = "blocked"
	ErrInstallFailed   ErrorCode = "install_failed"
	ErrUnavailable     ErrorCode = "unavailable"
)

func (c ErrorCode) Error() string { return string(c) }

// Error is a refusal by the daemon, or a failure to reach it. Its Message names the cause and the remedy.
type Error struct {
	Code    ErrorCode
	Message string
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

func (e *Error) Unwrap() error { return e.Code }

var errorForm = regexp.MustCompile(`(?s)^([a-z_]+): (.*)`)

func parseError(text string) *Error {
	if parts := errorForm.FindStringSubmatch(strings.TrimSpace(text)); parts != nil {
		return &Error{ErrorCode(parts[1]), parts[2]}
	}
	return &Error{ErrUnavailable, "the answer is not ctrbox's: " + text[:min(len(text), 200)]}
}
