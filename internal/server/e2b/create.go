package e2b

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

const maxForks = 100

type createBody struct {
	TemplateID string            `json:"templateID"`
	Metadata   map[string]string `json:"metadata"`
	EnvVars    map[string]string `json:"envVars"`
	timeoutBody
	sizeBody

	AutoPause       bool                   `json:"autoPause"`
	AutoPauseMemory *bool                  `json:"autoPauseMemory"`
	AutoResume      struct{ Enabled bool } `json:"autoResume"`

	Internet *bool                      `json:"allow_internet_access"`
	Network  map[string]json.RawMessage `json:"network"`

	MCP       map[string]any `json:"mcp"`
	IAM       map[string]any `json:"iam"`
	Volumes   []any          `json:"volumeMounts"`
	Retention *int           `json:"pausedRetentionSeconds"`
}

type sizeBody struct {
	CPUCount *float64 `json:"cpuCount"`
	MemoryMB int64    `json:"memoryMB"`
}

func (b sizeBody) resources() api.Resources {
	resources := api.Resources{CPUs: b.CPUCount}
	if b.MemoryMB != 0 {
		resources.Memory = api.SizeText(min(b.MemoryMB, 1<<40) << 20)
	}
	return resources
}

func (b createBody) check() error {
	switch {
	case len(b.Volumes) > 0:
		return unsupported("volumes", "write the files into the sandbox, or start it from a snapshot")
	case b.MCP != nil || len(b.IAM) > 0 || b.Retention != nil:
		return unsupported("mcp, iam or a retention for paused sandboxes", "leave them out")
	case b.AutoPauseMemory != nil && !*b.AutoPauseMemory:
		return errNoMemory
	}
	return nil
}

// network returns the hosts that are asked for, and the registries where the operator offers those. Older SDKs ask for the internet by default.
func (c *call) network(b createBody) (hosts []string, _ error) {
	if b.Internet != nil && *b.Internet && strings.HasPrefix(c.R.URL.Path, "/v2/") {
		return nil, unsupported("open internet access", "leave allow_internet_access out, and name the hosts that the operator offers in the network's allow_out")
	}
	for _, name := range slices.Sorted(maps.Keys(b.Network)) {
		switch value := b.Network[name]; {
		case name == "allowOut" && json.Unmarshal(value, &hosts) == nil:
		case name == "denyOut", name == "allowPublicTraffic" && string(value) == "false": // That is how it is anyway.
		default:
			return nil, unsupported("the network's "+name, "a sandbox reaches only the hosts in allow_out, and its ports need its access token")
		}
	}
	if c.Settings.OffersRegistries() && (b.Internet == nil || *b.Internet) && b.Network["denyOut"] == nil {
		hosts = append(hosts, api.Registries)
	}
	return append([]string{}, hosts...), nil
}

func (c *call) hasRegistries() bool { return slices.Contains(c.sandbox.Network, api.Registries) }

func (c *call) create() error {
	var b createBody
	if err := cmp.Or(c.ReadJSON(&b), b.check()); err != nil {
		return err
	}
	request := api.SessionRequest{Action: "create", Name: newID(), Template: cmp.Or(b.TemplateID, "base"), Resources: b.resources()}
	terms, err := c.terms(lifecycle{AutoPause: b.AutoPause, AutoResume: b.AutoResume.Enabled}, b.seconds())
	if err == nil {
		request.Network, err = c.network(b)
	}
	if err != nil {
		return err
	}
	env := map[string]string{}
	if _, isTemplate := c.Settings.AllTemplates()[request.Template]; !isTemplate {
		if snapshot, err := c.findSnapshot(b.TemplateID); err == nil {
			request.Action, request.Name, request.To = "fork", snapshot.Name, request.Name
			maps.Copy(env, label[map[string]string](snapshot, envLabel))
		}
	}
	maps.Copy(env, b.EnvVars)
	terms.Labels[metadataLabel], terms.Labels[envLabel], request.Terms = encode(b.Metadata), encode(env), terms
	made, err := c.session(request)
	if fault.Is(err, fault.Busy) {
		// With 429 the SDKs would speak of a rate limit. If they repeated the request, they would end with a timeout that names no cause.
		c.W.Header().Set("Should-Retry", "false")
		return statusError{http.StatusServiceUnavailable, err.Error()}
	} else if err != nil {
		return err
	}
	c.SendJSON(http.StatusCreated, c.opened(made))
	return nil
}

// fork copies the files and the packages. No process goes on in a copy.
func (c *call) fork() error {
	type result struct {
		Sandbox *sandboxBody `json:"sandbox,omitempty"`
		Error   *errorBody   `json:"error,omitempty"`
	}
	b := struct {
		timeoutBody
		Count int `json:"count"`
	}{Count: 1}
	if err := c.ReadJSON(&b); err != nil {
		return err
	} else if b.Count < 1 || b.Count > maxForks {
		return fault.New(fault.InvalidArgument, "count is %d; give a number from 1 to %d", b.Count, maxForks)
	}
	results := make([]result, b.Count)
	for i := range results {
		terms, err := c.terms(c.lifecycle(), b.seconds())
		if err != nil {
			return err
		}
		terms.Labels[metadataLabel], terms.Labels[envLabel] = c.sandbox.Terms.Labels[metadataLabel], c.sandbox.Terms.Labels[envLabel]
		if made, err := c.session(api.SessionRequest{Action: "fork", Name: c.sandbox.Name, To: newID(), Terms: terms}); err == nil {
			results[i].Sandbox = new(c.opened(made))
		} else {
			status, message := describe(err)
			results[i].Error = &errorBody{status, message}
		}
	}
	c.SendJSON(http.StatusCreated, results)
	return nil
}
