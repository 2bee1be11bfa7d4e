package compat

import (
	"regexp"
	"strings"
	"testing"
)

func TestReleasedCommandsAndFlagsRemain(t *testing.T) {
	if r, asked := newRelease(t); asked {
		r.writeLines(t, "commands.txt", describeCommand(t, releaseBinary()))
	}
	current := describeCommand(t, thisBinary(t))
	forEachRelease(t, func(t *testing.T, r release) { r.requireLines(t, "commands.txt", current) })
}

// flagLine matches a flag in a help page: its letter, its name, and the type of its value.
var flagLine = regexp.MustCompile(`^ +(?:(-\w), )?(--[\w-]+)(?: (\S+))?  `)

// describeCommand reads the help of a command and of those below it. It returns a line for each command, alias and spelling of a flag.
func describeCommand(t *testing.T, binary string, words ...string) []string {
	command := strings.Join(append([]string{"ctrbox"}, words...), " ")
	lines, section := []string{command}, ""
	for line := range strings.SplitSeq(string(outputOf(t, withoutHost(t, binary, append(words, "--help")...))), "\n") {
		switch flag := flagLine.FindStringSubmatch(line); {
		case !strings.HasPrefix(line, " "):
			section = line
		case section == "Available Commands:":
			// Cobra adds these two by itself.
			if name := strings.Fields(line)[0]; name != "help" && name != "completion" {
				lines = append(lines, describeCommand(t, binary, append(words[:len(words):len(words)], name)...)...)
			}
		case section == "Aliases:":
			for _, alias := range strings.Split(strings.TrimSpace(line), ", ")[1:] {
				lines = append(lines, command+" is also called "+alias)
			}
		case strings.HasSuffix(section, "Flags:") && flag != nil:
			lines = append(lines, strings.TrimSpace(command+" "+flag[2]+" "+flag[3]))
			if flag[1] != "" {
				lines = append(lines, command+" "+flag[1]+" means "+flag[2])
			}
		}
	}
	return lines
}
