package e2b

import (
	"encoding/json"
	"maps"
	"regexp"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/server/web"
	"ctrbox/internal/state"
)

// A sandbox's labels each hold JSON. They are a stored format.
const (
	metadataLabel  = "e2b.metadata"
	envLabel       = "e2b.env"
	lifecycleLabel = "e2b.lifecycle"
	contextsLabel  = "e2b.contexts"
	// snapshotLabel is only on the paused session that stands for a snapshot.
	snapshotLabel = "e2b.snapshot"
)

var sandboxID = regexp.MustCompile(`^e2b[0-9a-f]{18}$`)

func newID() string { return "e2b" + state.RandomID(9) }

// lifecycle says what happens when a sandbox's time is up. Seconds is the time that it got last.
type lifecycle struct {
	AutoPause  bool  `json:"autoPause,omitempty"`
	AutoResume bool  `json:"autoResume,omitempty"`
	Seconds    int64 `json:"seconds"`
}

func label[T any](s *api.Session, name string) (value T) {
	_ = json.Unmarshal([]byte(s.Terms.Labels[name]), &value) // A missing one is the zero value.
	return value
}

func encode(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func (c *call) lifecycle() lifecycle { return label[lifecycle](c.sandbox, lifecycleLabel) }

// env returns the variables of a command: the sandbox's, and then its own.
func (c *call) env(own map[string]string) map[string]string {
	env := map[string]string{"HOME": home}
	if !c.hasRegistries() {
		env["PIP_RETRIES"] = "0"
	}
	maps.Copy(env, label[map[string]string](c.sandbox, envLabel))
	maps.Copy(env, own)
	return env
}

// session does an action of sandbox_session, and returns the session as it is then.
func (c *call) session(request api.SessionRequest) (*api.Session, error) {
	result, err := web.Do(c.Exchange, request)
	if err != nil {
		return nil, err
	}
	described, _ := result.Data.(*api.Session)
	return described, nil
}

// act does an action on the call's sandbox.
func (c *call) act(action string, terms *api.Terms) error {
	changed, err := c.session(api.SessionRequest{Action: action, Name: c.sandbox.Name, Terms: terms})
	if changed != nil {
		c.sandbox = changed
	}
	return err
}

func (c *call) find(id string) error {
	if !sandboxID.MatchString(id) {
		return errNoSandbox
	}
	found, err := c.session(api.SessionRequest{Action: "get", Name: id})
	if fault.Is(err, fault.NotFound) {
		return errNoSandbox
	} else if err == nil {
		c.sandbox = found
	}
	return err
}

func (c *call) sessions() ([]api.Session, error) {
	result, err := web.Do(c.Exchange, api.SessionRequest{Action: "list"})
	if err != nil {
		return nil, err
	}
	// E2B's lists have no place for saying that a replica is missing.
	c.W.Header()["X-Ctrbox-Note"] = result.Notes
	return result.Data.([]api.Session), nil
}
