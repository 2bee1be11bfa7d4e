package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
	"ctrbox/internal/audit"
	"ctrbox/internal/config"
)

type auditOptions struct {
	query                                audit.Query
	types                                []string
	severity, since                      string
	violations, all, follow, stats, json bool
}

func auditCommand(a *app) *cobra.Command {
	var options auditOptions
	command := &cobra.Command{
		Use:     "audit",
		Short:   "Show the audit log",
		Example: "  ctrbox audit --violations --since 24h\n  ctrbox audit --follow --json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := options.complete(); err != nil {
				return err
			}
			return options.show(command.Context(), a)
		},
	}
	flags := command.Flags()
	flags.IntVarP(&options.query.Count, "count", "n", audit.DefaultCount, "how many of the latest events")
	flags.StringSliceVar(&options.types, "type", nil, "only these types, such as EXECUTE_END")
	flags.StringVar(&options.severity, "severity", "", "only this severity and above: INFO, WARN, ERROR or CRITICAL")
	flags.StringVar(&options.since, "since", "", `only events after a time ("2025-06-01", RFC 3339) or within a duration ("2h")`)
	flags.StringVar(&options.query.SessionID, "session", "", "only this session's, by its id")
	flags.StringVar(&options.query.Owner, "owner", "", "only this owner's")
	flags.BoolVar(&options.violations, "violations", false, "only what was denied")
	flags.BoolVar(&options.all, "all", false, "include container and pool events")
	flags.BoolVarP(&options.follow, "follow", "f", false, "go on printing new events")
	flags.BoolVar(&options.stats, "stats", false, "print totals, as JSON")
	flags.BoolVar(&options.json, "json", false, "print each event as a line of JSON")
	return command
}

func (o *auditOptions) complete() error {
	for _, name := range o.types {
		kind := audit.Type(strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(name), "-", "_")))
		if !slices.Contains(audit.Types(), kind) {
			return fmt.Errorf("there is no event type %q; use one of %v", name, audit.Types())
		}
		o.query.Types = append(o.query.Types, kind)
	}
	if o.violations {
		o.query.Types = append(o.query.Types, audit.Violations()...)
	}
	if !o.all && len(o.query.Types) == 0 {
		o.query.Except = audit.Housekeeping()
	}
	o.query.Severity = audit.Severity(strings.Replace(strings.ToUpper(o.severity), "WARNING", "WARN", 1))
	if !slices.Contains([]audit.Severity{"", audit.Info, audit.Warn, audit.Error, audit.Critical}, o.query.Severity) {
		return fmt.Errorf("there is no severity %q; use INFO, WARN, ERROR or CRITICAL", o.severity)
	}
	if o.query.Count < 0 || o.query.Count == 0 && !o.follow {
		return fmt.Errorf("--count is %d; give a positive number", o.query.Count)
	}
	return o.parseSince()
}

func (o *auditOptions) parseSince() (err error) {
	if o.since == "" {
		return nil
	}
	var age config.Duration
	if age.UnmarshalText([]byte(o.since)) == nil {
		o.query.Since = time.Now().Add(-age.Std())
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", time.DateOnly} {
		if o.query.Since, err = time.Parse(layout, o.since); err == nil {
			return nil
		}
	}
	return fmt.Errorf(`--since %q is neither a time nor a duration; write it like "2025-06-01T12:00:00Z" or "2h"`, o.since)
}

func (o *auditOptions) show(ctx context.Context, a *app) error {
	result, err := ask(ctx, a, api.AuditRequest{Query: o.query, Stats: o.stats, Follow: o.follow, JSON: o.json, Sink: stdout})
	if err == nil {
		for _, note := range result.Notes {
			tell("%s", note)
		}
	}
	switch {
	case o.follow && ctx.Err() != nil:
		return nil // A signal is the way to stop following.
	case err == nil && o.stats:
		return printJSON(result.Stats)
	}
	return err
}
