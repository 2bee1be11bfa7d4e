// Package fault holds the errors that callers see: what ctrbox refused or could not do.
// What a user's program did is never a fault.
package fault

import (
	"errors"
	"fmt"
)

// Code is a class of fault. Clients match on these strings.
type Code string

// The classes of fault.
const (
	InvalidArgument Code = "invalid_argument"
	NotFound        Code = "not_found"
	AlreadyExists   Code = "already_exists"
	Paused          Code = "paused"
	Busy            Code = "busy"
	TooLarge        Code = "too_large"
	Blocked         Code = "blocked"
	InstallFailed   Code = "install_failed"
	Unavailable     Code = "unavailable"
)

// Error says what happened and what to do about it, in words fit for a caller.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Cause goes to the log, never to the caller.
	Cause error `json:"-"`
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

func (e *Error) Unwrap() error { return e.Cause }

// New returns a fault. The message names the cause, then the remedy.
func New(code Code, format string, args ...any) error {
	return Wrap(nil, code, format, args...)
}

// Wrap is New with a cause for the log.
func Wrap(cause error, code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), Cause: cause}
}

// Known reports whether err is a fault, and so is already fit for a caller.
func Known(err error) bool { return errors.As(err, new(*Error)) }

// Is reports whether err is a fault of the given class.
func Is(err error, code Code) bool {
	var known *Error
	return errors.As(err, &known) && known.Code == code
}
