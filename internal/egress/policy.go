package egress

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Policy says where a proxy's clients may connect. The zero Policy admits nothing.
type Policy struct {
	// AnyHost admits every host name. Without it, Hosts lists them: "example.org", "*.example.org"
	// or an address, each with or without ":port".
	AnyHost bool
	Hosts   []string
	// Private lists the addresses that are admitted although they are not public, on any port.
	Private []netip.Prefix
	// HostsSetting and PrivateSetting name, for refusals, the settings behind Hosts and Private.
	HostsSetting, PrivateSetting string

	// Registries are admitted by name, and so is every private address that one resolves to, on its
	// port. The proxy adds the user name and password of a registry's URL to requests for it.
	Registries []*url.URL
	// FirstIsRegistry counts the first host that a client asks for among the Registries. It is
	// for a package manager that uses its default registry, which only it knows.
	FirstIsRegistry bool
}

var hostName = regexp.MustCompile(`^(\*\.)?([a-z0-9_]([a-z0-9_-]*[a-z0-9_])?\.)*[a-z0-9_]([a-z0-9_-]*[a-z0-9_])?$`)

// CheckHost refuses what cannot be an entry of Policy.Hosts.
func CheckHost(entry string) error {
	host, port := splitEntry(entry)
	_, notAddress := netip.ParseAddr(host)
	if _, ok := parsePort(port); (ok || port == "") && (notAddress == nil || hostName.MatchString(host)) {
		return nil
	}
	return fmt.Errorf("%q is no host name; write it like example.org, *.example.org or example.org:8443, with no scheme or path", entry)
}

// Covers reports whether one of the entries admits all that wanted does.
func Covers(entries []string, wanted string) bool {
	host, port := splitEntry(wanted)
	return slices.ContainsFunc(entries, func(entry string) bool {
		pattern, only := splitEntry(entry)
		if only != "" && only != port {
			return false
		}
		if domain, wild := strings.CutPrefix(pattern, "*."); wild {
			_, notAddress := netip.ParseAddr(host)
			return notAddress != nil && strings.HasSuffix(host, "."+domain)
		}
		return host == pattern
	})
}

// ParsePrivate reads addresses and CIDR ranges for Policy.Private.
func ParsePrivate(entries []string) ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for _, entry := range entries {
		prefix, err := netip.ParsePrefix(entry)
		if address, notAddress := netip.ParseAddr(entry); notAddress == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("%q is no address or range; write it like 10.1.2.3 or 10.1.0.0/16", entry)
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes, nil
}

func splitEntry(entry string) (host, port string) {
	if _, err := netip.ParseAddr(entry); err == nil {
		return canonical(entry), ""
	}
	parts := url.URL{Host: entry}
	return canonical(parts.Hostname()), parts.Port()
}

func canonical(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }

// reserved holds the ranges that netip calls global unicast and not private, but that no public
// server has, or that lead to IPv4 addresses by translation.
var reserved = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),
	netip.MustParsePrefix("100.64.0.0/10"),    // carriers' and VPNs' shared space
	netip.MustParsePrefix("168.63.129.16/32"), // a cloud's host services
	netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("192.0.2.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"),
	netip.MustParsePrefix("198.51.100.0/24"),
	netip.MustParsePrefix("203.0.113.0/24"),
	netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("2001::/23"), // Teredo among them
	netip.MustParsePrefix("2001:db8::/32"),
	netip.MustParsePrefix("2002::/16"), // 6to4
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
)

func isPublic(address netip.Addr) bool {
	if nat64.Contains(address) {
		return isPublic(netip.AddrFrom4([4]byte(address.AsSlice()[12:])))
	}
	return address.IsGlobalUnicast() && !address.IsPrivate() && (address.Is4() || globalIPv6.Contains(address)) && !within(reserved, address)
}

func within(prefixes []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}
