package files

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/config"
	"ctrbox/internal/engine/params"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sandbox"
	"ctrbox/oci"
)

// maxOutputs bounds the paths and globs of one call.
const maxOutputs = 100

// CheckOutputs checks a call's outputs before its code runs.
func CheckOutputs(patterns []string) error {
	if len(patterns) > maxOutputs {
		return fault.New(fault.TooLarge, "outputs has more than %d entries; name a folder, or use a glob", maxOutputs)
	}
	for _, pattern := range patterns {
		if err := params.Path(pattern); err != nil {
			return err
		}
	}
	return nil
}

// Handover sends files from a sandbox to a caller's front end, which stores them.
type Handover struct {
	Settings *config.Config
	Events   interface{ Record(audit.Event) }
	Who      audit.Subject
	// Owner is the caller's, and Sink its request's Handover.
	Owner string
	Sink  io.Writer
}

// Exporter is a sandbox.
type Exporter interface {
	Export(context.Context, wire.Export, io.Writer) (*wire.ExportReport, error)
}

func (h Handover) terms() api.HandoverTerms {
	terms := api.HandoverTerms{Outbox: h.Settings.Outbox, Strict: h.Settings.Security == oci.Strict, Budget: int64(h.Settings.Limits.Outbox)}
	if api.IsTokenOwner(h.Owner) {
		terms.Budget = int64(h.Settings.Server.FilesSize)
	}
	for _, offer := range h.Settings.Mounts {
		if offer.Writable {
			terms.Writable = append(terms.Writable, offer.Path)
		}
	}
	return terms
}

func (h Handover) send(ctx context.Context, box Exporter, export wire.Export) (*wire.ExportReport, error) {
	if h.Sink == nil {
		return nil, fault.New(fault.InvalidArgument, "this client takes no files; read them with sandbox_file_ops")
	}
	terms := h.terms()
	export.Limit = terms.Budget
	if err := json.NewEncoder(h.Sink).Encode(terms); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	report, err := box.Export(ctx, export, h.Sink)
	details := audit.Details{"paths": slices.Concat(export.Patterns, export.Shown)}
	if fault.Is(err, fault.Blocked) {
		h.Events.Record(h.Who.Failure(audit.SecurityViolation, audit.Warn, details, err.Error()))
	} else if err == nil && report.Files > 0 {
		details["files"], details["size"] = report.Files, report.Bytes
		h.Events.Record(h.Who.Event(audit.FileExport, details))
	}
	return report, err
}

// Export does the operation of that name.
func (h Handover) Export(ctx context.Context, box Exporter, path string) (*api.FileResult, error) {
	report, err := h.send(ctx, box, wire.Export{Patterns: []string{path}})
	switch {
	case err != nil:
		return nil, err
	case len(report.Unmatched) > 0:
		return nil, fault.New(fault.NotFound, "there is no %q in the workspace; list its folder to see what is there", path)
	case report.Files == 0:
		return nil, fault.New(fault.InvalidArgument,
			"%q is no regular file, and holds none that can be read; links, FIFOs and devices are never handed over, so name the file itself", path)
	}
	return &api.FileResult{Success: true, Size: &report.Bytes, Notes: leftOut(report)}, nil
}

// Outputs hands over a call's outputs, and the pages that its code has shown. A failure becomes a note, since the code has run.
// It returns only an error that shows the sandbox to be lost.
func (h Handover) Outputs(ctx context.Context, box Exporter, patterns []string, outcome *sandbox.Outcome) error {
	if outcome.Running && len(patterns) > 0 {
		patterns, outcome.Notes = nil, append(outcome.Notes, "Nothing was handed over yet. Give outputs again with the call that waits for the end.")
	}
	if len(patterns)+len(outcome.Shown) == 0 {
		return nil
	}
	report, err := h.send(ctx, box, wire.Export{Patterns: patterns, Shown: outcome.Shown})
	if known, ok := errors.AsType[*fault.Error](err); ok {
		outcome.Notes = append(outcome.Notes, "Nothing was handed over: "+known.Message+".")
		return nil
	} else if err != nil {
		outcome.Notes = append(outcome.Notes, "Nothing was handed over, because the sandbox ended first.")
		return err
	}
	outcome.Notes = append(outcome.Notes, leftOut(report)...)
	outcome.Written = slices.DeleteFunc(outcome.Written, func(file string) bool {
		return len(report.Matches) >= wire.MaxListed || slices.ContainsFunc(report.Matches, func(match string) bool {
			return match == "/workspace" || strings.HasPrefix(file+"/", match+"/")
		})
	})
	return nil
}

func leftOut(report *wire.ExportReport) (notes []string) {
	if len(report.Unmatched) > 0 {
		notes = append(notes, "Of outputs, these matched no file: "+strings.Join(report.Unmatched, ", ")+".")
	}
	if len(report.Skipped) > 0 {
		notes = append(notes, "Only regular files that can be read are handed over, so these were left out: "+strings.Join(report.Skipped, ", ")+".")
	}
	return notes
}
