package agent

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// listeningPorts returns, in order, the sandbox's listening TCP ports that are wanted. A socket is named as a descriptor's link names it.
func listeningPorts(wanted func(port int, socket string) bool) (ports []int) {
	const listening = "0A"
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		rows, _ := os.ReadFile(table)
		for row := range strings.Lines(string(rows)) {
			if fields := strings.Fields(row); len(fields) > 9 && fields[3] == listening {
				_, digits, _ := strings.Cut(fields[1], ":")
				if port, _ := strconv.ParseUint(digits, 16, 16); wanted(int(port), "socket:["+fields[9]+"]") {
					ports = append(ports, int(port))
				}
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// portsOf returns those on which some processes listen.
func portsOf(pids []int) []int {
	var files []string
	return listeningPorts(func(_ int, socket string) bool {
		for ; len(pids) > 0; pids = pids[1:] {
			files = append(files, openFiles(pids[0])...)
		}
		return slices.Contains(files, socket)
	})
}
