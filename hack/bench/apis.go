package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"runtime"
	"strings"
	"time"

	"ctrbox/internal/e2e/testbed"
)

func measureAPIs(b *bench) {
	b.check(testbed.BuildImages("multi"))
	bed := b.bed("CTRBOX_SERVER_APIS=e2b,run_code")
	key := testbed.AddToken(bed, "bench", "--e2b")
	base := strings.TrimSuffix(bed.Listen("--listen", "127.0.0.1:0").URL, "/mcp")
	b.measureE2B(b.baseline(bed, "bash"), base, key)
	b.measureRunCode(bed, base+"/t/"+key+"/run_code")
}

// request returns the body of an answer that is no refusal. headers are names and values in turn.
func (b *bench) request(method, url string, body []byte, headers ...string) []byte {
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	b.check(err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	b.check(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= http.StatusBadRequest {
		b.Fatal(err, string(text))
	}
	return text
}

func (b *bench) measureE2B(plain *baseline, base, key string) {
	var ours, container samples
	for range b.times(20) {
		time.Sleep(2 * refillTime)
		var made struct{ SandboxID, EnvdAccessToken string }
		p := b.small("bash")
		ours.time(func() {
			b.check(json.Unmarshal(b.request(http.MethodPost, base+"/sandboxes", []byte(`{"templateID": "base"}`), "X-API-Key", key), &made))
			events := b.request(http.MethodPost, base+"/process.Process/Start", testbed.E2BCommand(p.source),
				"E2b-Sandbox-Id", made.SandboxID, "X-Access-Token", made.EnvdAccessToken, "Content-Type", "application/connect+json")
			if !bytes.Contains(events, base64.StdEncoding.AppendEncode(nil, []byte(p.answer))) {
				b.Fatalf("want %q, got %q", p.answer, events)
			}
		})
		b.request(http.MethodDelete, base+"/sandboxes/"+made.SandboxID, nil, "X-API-Key", key)
		time.Sleep(2 * refillTime)
		container.add(plain.newContainer(b.small("bash")))
	}
	b.compare("E2B's create and first command over a new container", "ms", ours.median(), container.median(), atMost(0.25))
}

func (b *bench) measureRunCode(bed *testbed.Bed, url string) {
	callers := runtime.NumCPU()
	each := b.times(1000 / callers)
	var ours, batch samples
	for range 3 {
		ours = append(ours, atOnce(callers, func(int) {
			for range each {
				p := b.small("python")
				body, _ := json.Marshal(testbed.Args{"language": "python", "code": p.source})
				var ran struct {
					Run struct{ Stdout string } `json:"run_result"`
				}
				b.check(json.Unmarshal(b.request(http.MethodPost, url, body), &ran))
				b.checkAnswer(p, ran.Run.Stdout)
			}
		}))

		var lines bytes.Buffer
		for id := range callers * each {
			b.check(json.NewEncoder(&lines).Encode(testbed.Args{"id": id, "language": "python", "code": b.small("python").source}))
		}
		batch.time(func() {
			if output := bed.Run(&lines, "run", "--batch"); strings.Count(output.Stdout, `"exitCode":0`) != callers*each {
				b.Fatalf("%.500v", output)
			}
		})
	}
	calls := float64(callers * each)
	b.compare("/run_code's rate over that of run --batch", "/s", calls*ours.perSecond(), calls*batch.perSecond(), atLeast(0.8))
}
