// Package kube reads and writes ctrbox's own objects in the Kubernetes API.
//
// It stands in for client-go, whose compiling every single machine would otherwise pay for.
package kube

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	// Group is that of the chart's CustomResourceDefinitions.
	Group      = "ctrbox.internal"
	apiVersion = Group + "/v1"

	requestTimeout = 5 * time.Second
	listTimeout    = 30 * time.Second
	// watchFor bounds a watch, so that one whose connection has silently died is replaced.
	watchFor = 2 * time.Minute
)

var (
	// ErrConflict says that an object exists already, or has changed since it was read.
	ErrConflict = errors.New("the object has changed")
	// errGone is a conflict for whoever has read the object before.
	errGone = fmt.Errorf("%w: it is gone", ErrConflict)
)

// Client speaks to one API server, as a service account.
type Client struct {
	http            *http.Client
	base, tokenFile string
}

// NewClient takes the folder with a service account's token, ca.crt and namespace.
func NewClient(server, account string) (*Client, error) {
	authority, noAuthority := os.ReadFile(filepath.Join(account, "ca.crt"))
	namespace, noNamespace := os.ReadFile(filepath.Join(account, "namespace"))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	return &Client{
		http: &http.Client{Transport: &http.Transport{
			TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 32, IdleConnTimeout: time.Minute, DisableCompression: true,
		}},
		base:      strings.TrimSuffix(server, "/") + "/apis/" + apiVersion + "/namespaces/" + string(bytes.TrimSpace(namespace)) + "/",
		tokenFile: filepath.Join(account, "token"),
	}, errors.Join(noAuthority, noNamespace)
}

// send calls read with the body of an answer that is no refusal.
func (c *Client) send(ctx context.Context, timeout time.Duration, method, path string, body any, read func(*json.Decoder) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var content bytes.Buffer
	if body != nil {
		_ = json.NewEncoder(&content).Encode(body) // Text and numbers always encode.
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, &content)
	if err != nil {
		return err
	}
	token, err := os.ReadFile(c.tokenFile) // The kubelet replaces it before it expires.
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + string(bytes.TrimSpace(token))}, "Content-Type": {"application/json"}, "User-Agent": {"ctrbox"}}
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	defer io.CopyN(io.Discard, response.Body, 1) //nolint:errcheck // A connection is reused only once its body's end has been seen.
	answer := json.NewDecoder(response.Body)
	if response.StatusCode < http.StatusMultipleChoices {
		return read(answer)
	}
	var status struct {
		Message string
		Details struct{ Name, Group string }
	}
	_ = answer.Decode(&status)
	if response.StatusCode == http.StatusConflict {
		return ErrConflict
	}
	// An unknown kind is also "not found", but must not pass for a missing object.
	if response.StatusCode == http.StatusNotFound && status.Details.Group == Group && status.Details.Name != "" {
		return errGone
	}
	return fmt.Errorf("%s: %s", response.Status, status.Message)
}

func (c *Client) do(ctx context.Context, method, path string, body, result any) error {
	return c.send(ctx, requestTimeout, method, path, body, func(answer *json.Decoder) error { return answer.Decode(result) })
}

// Object is one object. A write succeeds only while its Metadata's Version is the latest.
type Object[Spec any] struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata"`
	Spec       Spec     `json:"spec"`
}

// Metadata names an object, or describes a list.
type Metadata struct {
	Name    string            `json:"name"`
	UID     string            `json:"uid,omitempty"`
	Version string            `json:"resourceVersion,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
}

// Before reports whether this object was last written before another of its kind.
func (m Metadata) Before(other Metadata) bool {
	own, _ := strconv.ParseUint(m.Version, 10, 64)
	theirs, _ := strconv.ParseUint(other.Version, 10, 64)
	return own < theirs
}

// List is the objects at one version.
type List[Spec any] struct {
	Metadata Metadata
	Items    []Object[Spec]
}

// Kind is the objects of one kind in the client's namespace.
type Kind[Spec any] struct {
	Client       *Client
	Name, Plural string
}

// Get returns nil where there is no such object.
func (k Kind[Spec]) Get(ctx context.Context, name string) (found *Object[Spec], _ error) {
	if err := k.Client.do(ctx, http.MethodGet, k.Plural+"/"+name, nil, &found); !errors.Is(err, errGone) {
		return found, err
	}
	return nil, nil
}

// Write creates an object that has no version, and replaces one that has.
func (k Kind[Spec]) Write(ctx context.Context, object Object[Spec]) (written *Object[Spec], _ error) {
	object.APIVersion, object.Kind = apiVersion, k.Name
	method, path := http.MethodPost, k.Plural
	if object.Metadata.Version != "" {
		method, path = http.MethodPut, path+"/"+object.Metadata.Name
	}
	err := k.Client.do(ctx, method, path, object, &written)
	return written, err
}

// Delete removes an object, unless it has changed.
func (k Kind[Spec]) Delete(ctx context.Context, object Metadata) error {
	options := map[string]any{"preconditions": map[string]string{"uid": object.UID, "resourceVersion": object.Version}}
	return k.Client.do(ctx, http.MethodDelete, k.Plural+"/"+object.Name, options, new(struct{}))
}

// List returns the objects that a label selector matches. With a version, the API server may answer from its cache, once that is as new.
func (k Kind[Spec]) List(ctx context.Context, selector, version string) (list List[Spec], _ error) {
	query := url.Values{"labelSelector": {selector}}
	if version != "" {
		query["resourceVersion"], query["resourceVersionMatch"] = []string{version}, []string{"NotOlderThan"}
	}
	err := k.Client.send(ctx, listTimeout, http.MethodGet, k.Plural+"?"+query.Encode(), nil, func(answer *json.Decoder) error { return answer.Decode(&list) })
	return list, err
}

// Watch reports each change after a version, until changed returns false or some minutes have passed.
// After an error, changes may have been missed.
func (k Kind[Spec]) Watch(ctx context.Context, selector, version string, changed func(object Object[Spec], deleted bool) bool) error {
	query := url.Values{"labelSelector": {selector}, "resourceVersion": {version}, "watch": {"true"}}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	return k.Client.send(watching, watchFor, http.MethodGet, k.Plural+"?"+query.Encode(), nil, func(events *json.Decoder) error {
		defer stop()
		for {
			var event struct {
				Type   string
				Object Object[Spec]
			}
			switch err := events.Decode(&event); {
			case errors.Is(err, context.DeadlineExceeded):
				return nil
			case err != nil:
				return err
			case event.Type == "ERROR":
				return errors.New("the version is too old")
			case !changed(event.Object, event.Type == "DELETED"):
				return nil
			}
		}
	})
}
