package e2b

import (
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

// checkSignature finds the sandbox whose secret has signed a file's URL, and the token that it is from.
func (c *call) checkSignature(named string) (id string, err error) {
	var holder string
	if id = named; id != "" {
		tokens, _ := c.api.tokens.List()
		for _, token := range tokens {
			if c.signedBy(token.Name, id) {
				holder = token.Name
			}
		}
	} else if holder, id, err = c.searchForSigner(); err != nil {
		return "", err
	}
	if holder == "" {
		return "", errUnauthorized
	}
	expiry := c.R.URL.Query().Get("signature_expiration")
	if until, _ := strconv.ParseInt(expiry, 10, 64); expiry != "" && until < time.Now().Unix() {
		return "", statusError{http.StatusUnauthorized, "signature is already expired"}
	}
	c.holder = holder
	return id, nil
}

// searchForSigner tries every sandbox. Where the SDK has one address for them all, the URL names none.
func (c *call) searchForSigner() (holder, id string, _ error) {
	c.api.searching.Lock()
	defer c.api.searching.Unlock()
	listed, err := api.Do(c.R.Context(), c.Service, api.Caller{Owner: api.RootOwner, Admin: true}, api.SessionRequest{Action: "list"})
	if err != nil {
		return "", "", errUnauthorized
	}
	for _, s := range listed.Data.([]api.Session) {
		if holder, isToken := strings.CutPrefix(s.Owner, api.TokenOwner("")); isToken && c.signedBy(holder, s.Name) {
			return holder, s.Name, nil
		}
	}
	if len(listed.Notes) > 0 {
		return "", "", fault.New(fault.Unavailable, "the signature cannot be checked while a replica is away; repeat the request later")
	}
	return "", "", nil
}

func (c *call) signedBy(holder, id string) bool {
	query, operation, secret := c.R.URL.Query(), "write", c.api.secret(holder, id)
	if c.R.Method == http.MethodGet {
		operation = "read"
	}
	signed := []string{query.Get("path"), operation, query.Get("username"), secret}
	if expiry := query.Get("signature_expiration"); expiry != "" {
		signed = append(signed, expiry)
	}
	sum := sha256.Sum256([]byte(strings.Join(signed, ":")))
	return secret != "" && equal(query.Get("signature"), "v1_"+base64.RawStdEncoding.EncodeToString(sum[:]))
}
