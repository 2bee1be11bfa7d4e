package main

import (
	"bytes"
	"fmt"
)

// chart draws each language's median beside that of no sandbox. Each pair has its own scale, as they differ a hundredfold.
func (r *report) chart() []byte {
	const left, longest, top, pitch, bar = 96, 400, 44, 42, 15
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="660" height="%d" font-family="sans-serif" font-size="13">`+"\n", top+pitch*len(r.Latencies))
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	svg.WriteString(`<text x="12" y="24" font-weight="bold">A small program, from request to answer (median; each language has its own scale)</text>` + "\n")
	for i, l := range r.Latencies {
		y, scale := top+i*pitch, longest/max(l.Ctrbox.Median, l.NoSandbox.Median)
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", left-10, y+bar+4, l.Language)
		for n, side := range []struct {
			name, colour string
			median       float64
		}{{"ctrbox", "#1769aa", l.Ctrbox.Median}, {"no sandbox", "#b0b7bf", l.NoSandbox.Median}} {
			width, y := side.median*scale, y+n*(bar+1)
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/><text x="%.1f" y="%d">%s ms, %s</text>`+"\n",
				left, y, width, bar, side.colour, left+width+6, y+bar-3, figure(side.median), side.name)
		}
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
