package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"ctrbox/internal/build/mirrors"
)

const registryTimeout = 8 * time.Second

// Registries asks each mirror that the host has configured whether it answers. One that does not is only
// a warning, since code runs without them.
func Registries(ctx context.Context, settings mirrors.Settings) Check {
	const name = "registries"
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{}}
	if authorities := x509.NewCertPool(); authorities.AppendCertsFromPEM(settings.CABundle) {
		transport.TLSClientConfig.RootCAs = authorities
	}
	defer transport.CloseIdleConnections()

	var hosts []string
	registries := slices.DeleteFunc(settings.Registries(), func(registry *url.URL) bool {
		seen := slices.Contains(hosts, registry.Host)
		if !seen {
			hosts = append(hosts, registry.Host)
		}
		return seen
	})
	if len(registries) == 0 {
		return Skip(name, "no mirror is configured, so each package manager uses its default")
	}
	failures := make([]string, len(registries))
	var asking sync.WaitGroup
	for i, registry := range registries {
		asking.Go(func() {
			if err := ask(ctx, transport, registry); err != nil {
				failures[i] = registry.Host + ": " + mirrors.Redact(err.Error())
			}
		})
	}
	asking.Wait()
	if failures = slices.DeleteFunc(failures, func(failure string) bool { return failure == "" }); len(failures) > 0 {
		return Check{name, Warning, strings.Join(failures, "; "),
			"images and packages cannot come from there; check the mirror's address, https_proxy, and the host's certificate authorities"}
	}
	return ok(name, "%s", strings.Join(hosts, ", "))
}

// ask accepts any answer except a server error or a proxy's refusal, because a registry's root may well be a 404.
func ask(ctx context.Context, transport http.RoundTripper, registry *url.URL) error {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	address := url.URL{Scheme: registry.Scheme, Host: registry.Host, Path: registry.Path}
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, address.String(), nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %v", registryTimeout)
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusProxyAuthRequired {
		return errors.New(response.Status)
	}
	return nil
}
