package e2b

import (
	"cmp"
	"net/http"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

// A snapshot outlives its sandbox, which a checkpoint would not. So it is a paused fork, and a sandbox made from it is a fork of that.

const snapshotPrefix = "e2b-snapshot-"

type snapshotBody struct {
	ID    string   `json:"snapshotID"`
	Names []string `json:"names"`
	// Source is the sandbox's id.
	Source string `json:"sandboxID"`
}

func (c *call) findSnapshot(id string) (*api.Session, error) {
	found, err := c.session(api.SessionRequest{Action: "get", Name: snapshotPrefix + strings.TrimSuffix(id, ":default")})
	if fault.Is(err, fault.NotFound) || fault.Is(err, fault.InvalidArgument) {
		return nil, fault.New(fault.NotFound, "the snapshot %.80q was not found; list the snapshots", id)
	}
	return found, err
}

func (c *call) createSnapshot() error {
	var b struct {
		Name   string `json:"name"`
		Memory bool   `json:"memory"`
	}
	if err := c.ReadJSON(&b); err != nil {
		return err
	} else if b.Memory {
		return unsupported("snapshots of memory", "take one of the files alone, or pause the sandbox")
	}
	body := snapshotBody{ID: cmp.Or(b.Name, newID()), Names: []string{}, Source: c.sandbox.Name}
	if b.Name != "" {
		body.Names = []string{b.Name}
	}
	terms := &api.Terms{ExpiresAt: c.latestEnd(), Labels: map[string]string{snapshotLabel: encode(body), envLabel: c.sandbox.Terms.Labels[envLabel]}}
	made, err := c.session(api.SessionRequest{Action: "fork", Name: c.sandbox.Name, To: snapshotPrefix + body.ID, Terms: terms, Network: []string{}})
	if fault.Is(err, fault.AlreadyExists) {
		return fault.New(fault.AlreadyExists, "the snapshot %q exists already; delete it first, or choose another name", b.Name)
	} else if err != nil {
		return err
	}
	_, _ = c.session(api.SessionRequest{Action: "pause", Name: made.Name}) // It serves as well if this fails.
	c.SendJSON(http.StatusCreated, body)
	return nil
}

func (c *call) listSnapshots() error {
	source, name := c.R.URL.Query().Get("sandboxID"), c.R.URL.Query().Get("name")
	return sendPage(c, func(s *api.Session) (snapshotBody, bool) {
		body := label[snapshotBody](s, snapshotLabel)
		return body, body.ID != "" && cmp.Or(source, body.Source) == body.Source && cmp.Or(name, body.ID) == body.ID
	})
}

func (c *call) deleteSnapshot(id string) (err error) {
	if _, isTemplate := c.Settings.AllTemplates()[id]; isTemplate {
		return unsupported("deleting a template", "the operator can remove it from the setting templates")
	}
	if c.sandbox, err = c.findSnapshot(id); err != nil {
		return err
	}
	return c.kill()
}
