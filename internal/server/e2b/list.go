package e2b

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

const pageSize = 100

func (c *call) list() error {
	query := c.R.URL.Query()
	metadata, err := url.ParseQuery(query.Get("metadata"))
	if err != nil {
		return fault.New(fault.InvalidArgument, "metadata is not of the form key=value&key=value (%v); correct it", err)
	}
	states := strings.Join(query["state"], ",")
	if !strings.HasPrefix(c.R.URL.Path, "/v2/") {
		states = "running"
	}
	after, _ := time.Parse(time.RFC3339, query.Get("startedAfter"))
	return sendPage(c, func(s *api.Session) (body sandboxBody, wanted bool) {
		if !sandboxID.MatchString(s.Name) {
			return body, false
		}
		body = c.describe(s)
		wanted = (states == "" || strings.Contains(states, body.State)) && slices.Contains([]string{"", s.Template}, query.Get("template")) &&
			s.CreatedAt >= api.Timestamp(after)
		for key := range metadata {
			// The SDKs escape each key and value, and then the whole once more.
			name, _ := url.PathUnescape(key)
			value, _ := url.PathUnescape(metadata.Get(key))
			own, has := body.Metadata[name]
			wanted = wanted && has && own == value
		}
		return body, wanted
	})
}

// sendPage sends a page of the owner's sessions that pick wants, by default the newest first.
// The token of the next page is the place of the last one, so that it holds while sessions come and go.
func sendPage[Body any](c *call, pick func(*api.Session) (Body, bool)) error {
	all, err := c.sessions()
	if err != nil {
		return err
	}
	query, direction := c.R.URL.Query(), -1
	if query.Get("order") == "asc" {
		direction = 1
	}
	limit, _ := strconv.Atoi(query.Get("limit"))
	if limit <= 0 {
		limit = pageSize
	}
	place := func(s api.Session) string { return s.CreatedAt + s.ID }
	slices.SortFunc(all, func(a, b api.Session) int { return direction * strings.Compare(place(a), place(b)) })
	page, last := []Body{}, query.Get("nextToken")
	for _, s := range all {
		if s.State == api.Damaged || last != "" && strings.Compare(place(s), last) != direction {
			continue
		}
		if body, wanted := pick(&s); wanted && len(page) == limit {
			c.W.Header().Set("X-Next-Token", last)
			break
		} else if wanted {
			page, last = append(page, body), place(s)
		}
	}
	c.SendJSON(http.StatusOK, page)
	return nil
}
