// Package render turns what a program did into a result: output that fits into a reply, and notes that say what to do next.
package render

import (
	"encoding/base64"

	"ctrbox/internal/api"
	"ctrbox/internal/engine/render/picture"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sandbox"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

const (
	// DefaultMaxOutput is how many bytes of each stream a result keeps, unless the caller asks for another number.
	DefaultMaxOutput = 24 << 10
	// imageOverhead is what an image block takes besides its data.
	imageOverhead = 100
)

// Execution is what rendering needs to know of a call.
type Execution struct {
	// Runtime is the code's. SessionRuntime is the session's own, and Host that of its sandbox. A one-shot has neither.
	Runtime, SessionRuntime, Host *runtimes.Runtime
	// CanMove says that the session can move to the image with every language.
	CanMove bool
	// FindProject, in a session, returns the folder of a project whose manifests have a name, or "". With no name, any project will do.
	FindProject func(_ *runtimes.Runtime, name string) (folder string, installed bool)
	// Session is the caller's name for the session, or "" for a one-shot.
	Session   string
	Limits    oci.Limits
	MaxOutput int
	// Ceiling, if set, returns how far the caller can raise Limits. It is called only for a limit that was hit.
	Ceiling func() oci.Limits
	// StateDiskFull says that the host has no room left for the session's writes.
	StateDiskFull bool
	// Streamed says that the caller has had the output already.
	Streamed bool
	Mounts   []sandbox.Mount
	// Network is what the session reaches. The other two say what the operator offers.
	Network                         []string
	HostsOnOffer, RegistriesOnOffer bool
}

// Result renders an outcome so that the whole reply stays within what clients take.
func (x *Execution) Result(outcome sandbox.Outcome) *api.ExecuteResult {
	budget := api.DefaultReplyBytes
	if x.MaxOutput > DefaultMaxOutput {
		budget = api.MaxReplyBytes
		if len(outcome.Images) > 0 {
			budget /= 2
		}
	}
	limit := x.MaxOutput
	result := x.render(outcome, limit)
	for limit > 0 && !fits(result, budget) {
		limit = limit * 7 / 8
		result = x.render(outcome, limit)
	}
	if len(outcome.Images) > 0 {
		addImages(result, outcome.Images)
	}
	return result
}

func fits(result *api.ExecuteResult, budget int) bool {
	text := len(result.Stdout) + len(result.Stderr) + len(result.Result) + len(result.Background)
	for _, note := range result.Notes {
		text += len(note)
	}
	return (text+1024)*api.MaxGrowth <= budget || api.ReplyBytes(result) <= budget
}

// render keeps limit bytes of each output.
func (x *Execution) render(outcome sandbox.Outcome, limit int) *api.ExecuteResult {
	result := &api.ExecuteResult{
		Running: outcome.Running, CompileFailed: outcome.CompileFailed, TimedOut: outcome.TimedOut, StateLost: outcome.StateLost,
		OOMKilled: outcome.OutOfMemory && outcome.ExitCode == sandbox.ExitKilled && !outcome.Running,
	}
	if !outcome.Running {
		result.ExitCode = &outcome.ExitCode
	}
	if used := outcome.Usage; used != nil {
		result.Usage = &api.Usage{CPUTime: api.Milliseconds(used.CPUTime), PeakMemory: used.PeakBytes}
	}
	var shown shownOutput
	text := func(output wire.Output) string {
		output = output.Within(limit)
		rendered, valid := output.Text()
		shown.cut, shown.invalid = shown.cut || output.Cut(), shown.invalid || !valid
		return rendered
	}
	if !x.Streamed {
		result.Stdout, result.Stderr = text(outcome.Stdout), text(outcome.Stderr)
		if shown.cut {
			result.Truncated = &api.Truncated{Stdout: outcome.Stdout.Size, Stderr: outcome.Stderr.Size}
		}
	}
	result.Result = text(outcome.Value)
	result.Background, _ = outcome.Background.Within(limit).Text()
	shown.limit = limit
	result.Notes = x.explain(outcome, shown)
	return result
}

// addImages shares the rest of the reply among the images, and scales those that are larger than their share.
func addImages(result *api.ExecuteResult, encoded []string) {
	const leftOut = "An image was left out, as it was not valid or not small enough. Save it as a file instead."
	room := api.MaxReplyBytes - api.ReplyBytes(result) - 4*len(leftOut)
	for i, text := range encoded {
		data, _ := base64.StdEncoding.DecodeString(text)
		if image, ok := picture.Fit(data, room/(len(encoded)-i)-imageOverhead); ok {
			result.Images, room = append(result.Images, image), room-len(image.Base64)-imageOverhead
		}
	}
	if result.ImageCount = len(result.Images); len(result.Images) < len(encoded) {
		result.Notes = append(result.Notes, leftOut)
	}
}
