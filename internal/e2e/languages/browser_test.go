//go:build e2e && browser

package languages

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestBrowserTakesAScreenshotOfTheSessionsOwnPage(t *testing.T) {
	bed, patient := testbed.New(t), testbed.Args{"timeout": 150_000, "wait": 150_000}
	server := bed.Serve()
	server.Create("s", "python", testbed.Args{"resources": testbed.Args{"memory": "2GiB", "pids": 512}})
	server.Do("sandbox_install", testbed.Args{"session": "s", "manager": "apt", "packages": []string{"chromium"}}, nil)
	server.Install("s", "playwright", "pillow")
	testbed.WriteText(server, "s", "index.html", `<body><script>document.body.style.background = "rgb(1, 2, 3)"</script>`)
	testbed.HasNote(t, server.Eval("s", `
from playwright.sync_api import sync_playwright
with sync_playwright() as playwright:
    playwright.chromium.launch()`, patient), "apt", "/usr/bin/chromium")
	testbed.WantShown(t, server.Eval("s", `
import http.server, threading, PIL.Image
site = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=site.serve_forever, daemon=True).start()
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path="/usr/bin/chromium").new_page()
    page.goto(f"http://127.0.0.1:{site.server_port}")
    page.screenshot(path="page.png")
PIL.Image.open("page.png").getpixel((50, 50))[:3]`, patient), "(1, 2, 3)")
	if denied := testbed.LoggedEvents(bed, "SECURITY_VIOLATION"); len(denied) > 0 {
		t.Errorf("the browser was denied %+v", denied)
	}
}
