//go:build e2e

package soak

import (
	"encoding/json"
	"fmt"
	"strings"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
)

func fileName(i int) string { return fmt.Sprint("file", i) }

func (c *caller) fileCall(operation string, i int, args testbed.Args) (mcpclient.Reply, bool) {
	args["session"], args["operation"], args["path"] = c.name, operation, fileName(i)
	return c.call("sandbox_file_ops", args)
}

func (c *caller) write() {
	i, content := c.random.IntN(len(c.files)), strings.Repeat(c.token()+"\n", 1+c.random.IntN(1000))
	reply, answered := c.fileCall("write", i, testbed.Args{"content": content})
	if answered && reply.IsError {
		c.wrong("writing "+fileName(i), reply)
	}
	c.files[i].set(content, answered)
}

func (c *caller) writeFromCode() {
	i, content := c.random.IntN(len(c.files)), c.token()
	got, answered := c.execute(testbed.Args{"language": "bash", "code": fmt.Sprintf("printf %s >%[1]s && mv %[1]s %s", content, fileName(i))})
	if answered && got.ExitCode != 0 {
		c.wrong("writing "+fileName(i)+" from code", got.Reply)
	}
	c.files[i].set(content, answered)
}

func (c *caller) read(i int) bool {
	reply, answered := c.fileCall("read", i, testbed.Args{})
	var got struct{ Data string }
	_ = json.Unmarshal(reply.Structured, &got)
	if answered && (!c.files[i].allows(got.Data) || got.Data == "" && !refused(reply, "not_found")) {
		c.wrong(fmt.Sprintf("reading %s, which should hold %.30q", fileName(i), c.files[i].sure), reply)
	}
	return answered
}

func (c *caller) delete() {
	i := c.random.IntN(len(c.files))
	reply, answered := c.fileCall("delete", i, testbed.Args{})
	if answered && reply.IsError && (!refused(reply, "not_found") || !c.files[i].allows("")) {
		c.wrong("deleting "+fileName(i), reply)
	}
	c.files[i].set("", answered)
}

func (c *caller) appendToLog() {
	line := c.token() + "\n"
	reply, answered := c.call("sandbox_file_ops", testbed.Args{"session": sharedSession, "operation": "write", "path": "log", "content": line, "append": true})
	if answered && reply.IsError {
		c.wrong("appending to the shared log", reply)
	}
	c.appended[line] = answered
}
