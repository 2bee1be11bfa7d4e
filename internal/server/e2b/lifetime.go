package e2b

import (
	"cmp"
	"net/http"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

const defaultSeconds = 300

var errNoMemory = unsupported("pausing or resuming without the memory", "leave that option out, and the processes are kept too")

type timeoutBody struct {
	Timeout *int64 `json:"timeout"`
}

func (b timeoutBody) seconds() int64 { return *cmp.Or(b.Timeout, new(int64(defaultSeconds))) }

// endOf is when a sandbox stops running.
func endOf(s *api.Session) time.Time { return cmp.Or(s.Terms.PauseAt, s.Terms.ExpiresAt) }

// latestEnd is how long a paused sandbox or a snapshot is kept.
func (c *call) latestEnd() time.Time { return time.Now().Add(c.Settings.Limits.TTL.Std()) }

// terms lets a sandbox run for so many seconds from now.
func (c *call) terms(life lifecycle, seconds int64) (*api.Terms, error) {
	if longest := int64(c.Settings.Limits.TTL.Std().Seconds()); seconds < 0 || seconds > longest {
		return nil, fault.New(fault.InvalidArgument, "the timeout is %d; give a number of seconds up to %d (limits.ttl)", seconds, longest)
	}
	life.Seconds = seconds
	terms := &api.Terms{Labels: map[string]string{lifecycleLabel: encode(life)}, ExpiresAt: time.Now().Add(time.Duration(seconds) * time.Second)}
	if life.AutoPause {
		terms.PauseAt, terms.ExpiresAt = terms.ExpiresAt, c.latestEnd()
	}
	return terms, nil
}

func (c *call) runFor(seconds int64) error {
	terms, err := c.terms(c.lifecycle(), seconds)
	if err != nil {
		return err
	}
	return c.act("extend", terms)
}

func (c *call) resume(seconds int64) error {
	if err := c.runFor(seconds); err != nil {
		return err
	}
	return c.act("resume", nil)
}

func (c *call) setTimeout() error {
	var b timeoutBody
	if err := c.ReadJSON(&b); err != nil {
		return err
	} else if c.sandbox.State == api.Paused {
		return fault.New(fault.Paused, "the sandbox is paused; connect to it, which takes a timeout too")
	}
	return c.noContent(c.runFor(b.seconds()))
}

// connect resumes a paused sandbox. It never shortens the time of one that runs.
func (c *call) connect() error {
	var b struct {
		timeoutBody
		sizeBody
		Memory *bool `json:"memory"`
	}
	status, err := http.StatusOK, c.ReadJSON(&b)
	if err == nil && b.resources() != (api.Resources{}) {
		_, err = c.session(api.SessionRequest{Action: "resize", Name: c.sandbox.Name, Resources: b.resources()})
	}
	switch {
	case err != nil:
	case b.Memory != nil && !*b.Memory:
		err = errNoMemory
	case c.sandbox.State == api.Paused:
		status, err = http.StatusCreated, c.resume(b.seconds())
	case float64(b.seconds()) > time.Until(endOf(c.sandbox)).Seconds():
		err = c.runFor(b.seconds())
	}
	if err == nil {
		c.SendJSON(status, c.opened(c.sandbox))
	}
	return err
}

func (c *call) pause() error {
	var b struct {
		Memory *bool `json:"memory"`
	}
	switch err := c.ReadJSON(&b); {
	case err != nil:
		return err
	case b.Memory != nil && !*b.Memory:
		return errNoMemory
	case c.sandbox.State == api.Paused:
		return fault.New(fault.AlreadyExists, "the sandbox is paused already")
	}
	if err := c.act("pause", nil); err != nil {
		return err
	}
	return c.noContent(c.act("extend", &api.Terms{ExpiresAt: c.latestEnd()}))
}
