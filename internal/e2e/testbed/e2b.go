package testbed

import (
	"encoding/binary"
	"encoding/json"
)

// E2BCommand returns the body with which E2B's SDKs start a command.
func E2BCommand(line string) []byte {
	message, _ := json.Marshal(Args{"process": Args{"cmd": "/bin/bash", "args": []string{"-l", "-c", line}}, "stdin": false})
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}
